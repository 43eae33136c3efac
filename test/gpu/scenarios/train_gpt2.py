"""Trains a small GPT-2 with Trainer, on random tokens. It downloads nothing."""

import sys

from facts import ON_GPU, finish, need
from torch_facts import StepTimer, counters, open_device

need("transformers", "accelerate")

import torch  # noqa: E402
import transformers  # noqa: E402

VOCABULARY, LENGTH, BATCH = 8000, 256, 8


class TimeSteps(transformers.TrainerCallback):  # type: ignore[misc]
    def __init__(self) -> None:
        self.timer = StepTimer()

    def on_step_end(self, *arguments: object, **options: object) -> None:
        self.timer.end_step()


def main() -> None:
    device, is_timed = open_device(), "--timed" in sys.argv
    steps = (120 if is_timed else 30) if ON_GPU else 3
    config = transformers.GPT2Config(
        vocab_size=VOCABULARY,
        n_positions=LENGTH,
        n_embd=256,
        n_layer=4,
        n_head=4,
        bos_token_id=0,
        eos_token_id=0,
    )
    model = transformers.GPT2LMHeadModel(config)
    rows = torch.randint(VOCABULARY, (steps * BATCH, LENGTH))
    arguments = transformers.TrainingArguments(
        "output",
        max_steps=steps,
        per_device_train_batch_size=BATCH,
        use_cpu=not ON_GPU,
        save_strategy="no",
        report_to=[],
        disable_tqdm=True,
    )
    timing = TimeSteps()
    dataset = [{"input_ids": row, "labels": row} for row in rows]
    transformers.Trainer(model, arguments, train_dataset=dataset, callbacks=[timing]).train()

    size = sum(parameter.nbytes for parameter in model.parameters())
    finish(counters(device) | timing.timer.facts() | {"parameter_bytes": size}, is_timed)


if __name__ == "__main__":
    main()
