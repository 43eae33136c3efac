"""Fine-tune a pretrained GPT-2 with Hugging Face's Trainer. Nothing in it is there for memtrace.

    pip install torch transformers accelerate
    memtrace run -- python3 finetune.py

The first run downloads the model, which takes 350 MB.
"""

import argparse
import tempfile

from transformers import AutoModelForCausalLM, AutoTokenizer, Trainer, TrainingArguments

SEQUENCE = 256


def make_dataset(model_name: str) -> list[dict[str, list[int]]]:
    """A multiplication table, cut into sequences of equal length."""
    tokenizer = AutoTokenizer.from_pretrained(model_name)
    facts = [f"{a} times {b} is {a * b}.\n" for a in range(2, 50) for b in range(2, 50)]
    tokens = [token for fact in tokenizer(facts)["input_ids"] for token in fact]
    sequences = [tokens[end - SEQUENCE : end] for end in range(SEQUENCE, len(tokens), SEQUENCE)]
    return [{"input_ids": sequence, "labels": sequence} for sequence in sequences]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default="distilbert/distilgpt2")
    parser.add_argument("--batch", type=int, default=2)
    parser.add_argument("--steps", type=int, default=4)
    args = parser.parse_args()

    model = AutoModelForCausalLM.from_pretrained(args.model)
    with tempfile.TemporaryDirectory() as folder:
        settings = TrainingArguments(
            folder,
            max_steps=args.steps,
            per_device_train_batch_size=args.batch,
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
        )
        trainer = Trainer(model, settings, train_dataset=make_dataset(args.model))
        trainer.train()


if __name__ == "__main__":
    main()
