"""fine_tuning.py NAME...: uses transformers, peft, trl and Lightning as their users do. Each
scenario runs in a child of its own, which prints what PyTorch says its tensors are."""

import json
import multiprocessing
import os
import sys
from collections import Counter

import datasets
import lightning
import peft
import torch
import transformers
from torch.optim.optimizer import register_optimizer_step_pre_hook
from transformers import AutoModelForCausalLM, AutoTokenizer, GPT2LMHeadModel, Trainer
from transformers.modeling_layers import GradientCheckpointingLayer
from trl import SFTConfig, SFTTrainer

PRETRAINED = "distilbert/distilgpt2"
INHERITED = torch.nn.Linear(4, 4, bias=False)
STEPS = 3
ARGUMENTS = {
    "output_dir": "out",
    "max_steps": STEPS,
    "per_device_train_batch_size": 2,
    "use_cpu": True,
    "save_strategy": "no",
    "report_to": [],
    "disable_tqdm": True,
}


def tensors_in(value):
    if isinstance(value, transformers.Cache):
        return tensors_in([(layer.keys, layer.values) for layer in value.layers])
    if isinstance(value, dict):
        return tensors_in(list(value.values()))
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in tensors_in(item)]
    return [value] if torch.is_tensor(value) else []


def storages(value):
    """The size of each storage, by its address. Scalars are left out, because autograd saves
    Python's numbers as tensors without calling a hook."""
    found = [tensor.untyped_storage() for tensor in tensors_in(value) if tensor.ndim]
    return {storage.data_ptr(): storage.nbytes() for storage in found}


def by_module(named_values):
    sums = Counter()
    for name, value in named_values:
        sums[name.rpartition(".")[0]] += sum(t.nbytes for t in tensors_in(value))
    return +sums


def roles_of(model, state):
    named = list(model.named_parameters())
    return {
        "parameters": by_module([*named, *model.named_buffers()]),
        "gradients": by_module((name, weight.grad) for name, weight in named),
        "optimizer": by_module((name, state.get(weight)) for name, weight in named),
    }


def is_cast_weight(tensor):
    """Whether autograd's graph shows it to be autocast's copy of a parameter."""
    node = (tensor if tensor._base is None else tensor._base).grad_fn
    return (
        node and node.name() == "ToCopyBackward0" and hasattr(node.next_functions[0][0], "variable")
    )


def spike(size):
    """Makes this moment the peak. The tensor is never touched, so it takes no RAM."""
    return torch.empty(size, dtype=torch.uint8).nbytes


class Witness:
    """Makes the peak at the end of the last forward pass, and notes what is in use then."""

    def __init__(self, model, passes):
        self.model, self.passes_left, self.truth = model, passes, {}
        self.hooks = torch.autograd.graph.saved_tensors_hooks(self.save, lambda tensor: tensor)
        register_optimizer_step_pre_hook(self.note_optimizer)
        model.register_forward_pre_hook(self.begin)
        model.register_forward_hook(self.end, with_kwargs=True)

    def note_optimizer(self, optimizer, *_):
        self.state = optimizer.state

    def save(self, tensor):
        (self.casts if is_cast_weight(tensor) else self.saved).update(storages(tensor))
        return tensor.detach()

    def begin(self, *_):
        self.saved, self.casts = {}, {}
        self.hooks.__enter__()

    def end(self, _module, arguments, keywords, output):
        self.hooks.__exit__()
        self.passes_left -= torch.is_grad_enabled()
        if self.passes_left or self.truth:
            return
        older = storages([*self.model.parameters(), *self.model.buffers(), arguments, keywords])
        held = self.saved | storages(output)
        # A checkpoint keeps the state of the random generator, without calling a hook.
        layers = [m for m in self.model.modules() if isinstance(m, GradientCheckpointingLayer)]
        states = sum(m.gradient_checkpointing for m in layers) * torch.get_rng_state().nbytes
        self.truth = roles_of(self.model, self.state) | {
            "activations": states + sum(held[address] for address in held.keys() - older),
            "cast_weights": sum(self.casts.values()),
            "spike": spike(2**30),
        }


def examples(vocabulary):
    return [{"input_ids": x, "labels": x} for x in torch.randint(vocabulary, (16, 21)).tolist()]


def train(trainer):
    witness = Witness(trainer.model, STEPS * trainer.args.gradient_accumulation_steps)
    loss = trainer.train().training_loss
    return witness.truth | {"result": loss.hex()}


def train_with_trainer(model, **options):
    arguments = transformers.TrainingArguments(**ARGUMENTS | options)
    return train(Trainer(model, arguments, train_dataset=examples(model.config.vocab_size)))


def lora():
    config = peft.LoraConfig(r=8, task_type="CAUSAL_LM", fan_in_fan_out=True)
    model = peft.get_peft_model(AutoModelForCausalLM.from_pretrained(PRETRAINED), config)
    return train_with_trainer(model)


def full():
    return train_with_trainer(AutoModelForCausalLM.from_pretrained(PRETRAINED))


def small_gpt2(vocabulary):
    sizes = {"n_layer": 2, "n_embd": 48, "n_head": 4, "vocab_size": vocabulary}
    return GPT2LMHeadModel(transformers.GPT2Config(**sizes, bos_token_id=0, eos_token_id=0))


def bf16_checkpoints_accumulation():
    options = {"bf16": True, "gradient_checkpointing": True, "gradient_accumulation_steps": 2}
    return train_with_trainer(small_gpt2(500), **options)


def sft():
    tokenizer = AutoTokenizer.from_pretrained(PRETRAINED)
    texts = [f"{n} and {n} make {2 * n}, as everyone knows." for n in range(16)]
    trainer = SFTTrainer(
        small_gpt2(len(tokenizer)),
        SFTConfig(**ARGUMENTS, bf16=False),
        train_dataset=datasets.Dataset.from_dict({"text": texts}),
        processing_class=tokenizer,
    )
    return train(trainer)


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        nn = torch.nn
        self.net = nn.Sequential(
            nn.Linear(40, 300), nn.BatchNorm1d(300), nn.ReLU(), nn.Linear(300, 7)
        )

    def forward(self, inputs, labels):
        return torch.nn.functional.cross_entropy(self.net(inputs), labels)

    def training_step(self, batch):
        return self(*batch)

    def validation_step(self, batch):
        self.log("loss", self(*batch))

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


def lightning_fit():
    model = Classifier()
    witness = Witness(model, STEPS)
    rows = torch.utils.data.TensorDataset(torch.randn(96, 40), torch.randint(7, (96,)))
    loader = torch.utils.data.DataLoader(rows, batch_size=96 // STEPS)
    trainer = lightning.Trainer(
        max_epochs=1,
        accelerator="cpu",
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    trainer.fit(model, loader, loader)
    return witness.truth | {"result": trainer.callback_metrics["loss"].item().hex()}


def generate():
    model = AutoModelForCausalLM.from_pretrained(PRETRAINED)
    prompts = torch.randint(50000, (2, 5))
    output = model.generate(
        prompts,
        attention_mask=torch.ones_like(prompts),
        min_new_tokens=12,
        max_new_tokens=12,
        pad_token_id=0,
        return_dict_in_generate=True,
    )
    return roles_of(model, {}) | {
        "spike": spike(2**23),
        "kv_cache": sum(storages(output.past_key_values).values()),
        "result": output.sequences.tolist(),
    }


def inherited():
    """It uses a model that its parent made."""
    INHERITED(torch.ones(100_000, 4)).sum().backward()
    return {}


def run(name):
    transformers.set_seed(0)
    truth = globals()[name]() | {"pid": os.getpid()}
    with open(f"{name}.json", "w") as file:
        json.dump(truth, file)


torch.set_num_threads(1)
for name in sys.argv[1:]:
    child = multiprocessing.get_context("fork").Process(target=run, args=[name])
    child.start()
    child.join()
    assert child.exitcode == 0, name
