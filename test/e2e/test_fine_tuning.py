"""Under transformers, peft, trl and Lightning, the report equals PyTorch's own account to the byte.

The first run downloads distilgpt2 from the Hugging Face Hub."""

import json
from collections import Counter

import pytest

from frameworks import SCRIPTS, installed_python, run
from harness import report
from views import summary, words_of

pytestmark = [pytest.mark.full, pytest.mark.xdist_group("torch-cuda"), pytest.mark.timeout(900)]

TRAINING = ["lora", "full", "sft", "lightning_fit", "bf16_checkpoints_accumulation"]
EVERY = [*TRAINING, "generate"]
PRETRAINED = ["lora", "full", "generate"]
CHEAP = [name for name in EVERY if name != "full"]


class Scenarios:
    def __init__(self, folder, names, traced):
        command = [installed_python("torch-cuda"), SCRIPTS / "fine_tuning.py", *names]
        run(command, folder, {"OMP_NUM_THREADS": 1}, traced=traced, timeout=420)
        self.folder = folder
        self.truth = {name: json.loads((folder / f"{name}.json").read_text()) for name in names}
        # The first shows the peak that the script made, and the second the natural one of a step.
        self.whole, self.step = (
            report(folder, "--space", "torch:cpu", *options) if traced else None
            for options in ([], ["--steps", 1])
        )

    def process(self, name, result=None):
        processes = (result or self.whole)["processes"]
        return next(each for each in processes if each["pid"] == self.truth[name]["pid"])

    def space(self, name, result=None):
        return self.process(name, result)["spaces"]["torch:cpu"]

    def summary(self, name):
        return words_of(summary(self.folder, "--pid", self.truth[name]["pid"]))


@pytest.fixture(scope="module")
def traced(tmp_path_factory):
    return Scenarios(tmp_path_factory.mktemp("traced"), [*EVERY, "inherited"], traced=True)


def bytes_of(rows, **wanted):
    return sum(row["at_peak_bytes"] for row in rows if wanted.items() <= row.items())


def by_module(space, role):
    sums = Counter()
    for row in space["modules"]:
        mapped = row["mapped_parameter_bytes"] if role == "parameters" else 0
        sums[row["path"]] += row["roles"][role] + mapped
    return +sums


def test_losses_and_tokens_are_as_untraced(traced, tmp_path):
    untraced = Scenarios(tmp_path, CHEAP, traced=False)
    for name in CHEAP:
        assert traced.truth[name]["result"] == untraced.truth[name]["result"], name
    assert traced.whole["warnings"] == []


@pytest.mark.parametrize("name", EVERY)
def test_each_module_has_its_parameters_gradients_and_state(traced, name):
    space, truth = traced.space(name), traced.truth[name]
    assert not space["peak"]["roles_inferred"]
    for role in "parameters", "gradients", "optimizer":
        assert by_module(space, role) == truth[role], role
    pretrained = sum(traced.truth["full"]["parameters"].values())
    assert space["mapped_parameter_bytes"] == (pretrained if name in PRETRAINED else 0)


def test_weights_that_a_child_inherits_are_not_called_mapped(traced):
    space = traced.space("inherited")
    assert "Linear" in [row["class"] for row in space["modules"]]
    assert space["mapped_parameter_bytes"] == 0


@pytest.mark.parametrize("name", TRAINING)
def test_activations_are_what_autograd_saved_and_the_model_returned(traced, name):
    space, truth = traced.space(name), traced.truth[name]
    rows = [row for row in space["tensors"] if row["shape"] != []]
    assert (space["peak"]["step"], space["peak"]["phase"]) == (2, "forward")
    assert (
        bytes_of(rows, role="activations", phase="forward") - truth["spike"]
        == (truth["activations"])
    )
    assert bytes_of(rows, kind="parameter_copy") == truth["cast_weights"]


@pytest.mark.parametrize("name", EVERY)
def test_the_tables_add_up_and_nearly_every_byte_has_a_shape(traced, name):
    spaces = [(traced.space(name), traced.truth[name]["spike"])]
    if name in TRAINING:
        spaces.append((traced.space(name, traced.step), 0))
    for space, spike in spaces:
        peak = space["peak"]
        assert bytes_of(space["tensors"], shape=[spike]) == spike
        assert bytes_of(space["modules"]) == bytes_of(space["tensors"]) == peak["bytes"]
        assert peak["roles"] == {r: bytes_of(space["tensors"], role=r) for r in peak["roles"]}
        assert bytes_of(space["tensors"], shape=None) <= 0.02 * (peak["bytes"] - spike)


def test_a_tied_embeddings_partial_gradients_are_no_activations(traced):
    """The head and the embedding each compute one, and their sum is the third."""
    space, weights = traced.space("full", traced.step), traced.truth["full"]["parameters"]
    assert space["peak"]["phase"] == "backward"
    assert bytes_of(space["tensors"], role="gradients", kind=None) == sum(weights.values())
    assert bytes_of(space["tensors"], kind="gradient_temporary") == 2 * weights["transformer.wte"]


@pytest.mark.parametrize("name", TRAINING)
def test_the_summary_of_training(traced, name):
    text = traced.summary(name)
    for words in "3 optimizer steps", "forward pass", "activations", "optimizer state":
        assert words in text
    assert ("memory-mapped" in text) == (name in PRETRAINED)
    assert ("2 evaluations" in text) == (name == "lightning_fit")
    assert "inferred" not in text
    assert "leak" not in text


def test_generation_is_no_training_and_its_cache_no_leak(traced):
    process, text = traced.process("generate"), traced.summary("generate")
    assert (process["activity"], process["generated_tokens"]) == ("generation", 12)
    assert traced.space("generate")["kv_cache_bytes"] == traced.truth["generate"]["kv_cache"]
    assert "12 tokens" in text
    assert "KV cache" in text
    assert "leak" not in text
