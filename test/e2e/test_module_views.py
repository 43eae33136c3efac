"""--by module, --by tensor, the summary and --diff, on tensors whose labels a script gives."""

import re

import pytest

from harness import program, report, run, run_report
from labels import SCRIPTED, SCRIPTED_SPACE, script
from views import columns, summary, undocumented_keys, words_of

MIB = 1 << 20
PRELUDE = """
import itertools, math
FORWARD, BACKWARD, OPTIMIZER, INFERENCE, GENERATION = 1, 2, 3, 4, 5
PARAMETER, GRADIENT, STATE, KV_CACHE = 1, 3, 5, 6
addresses = itertools.count(1 << 40, 1 << 32)

def tensor(shape, module, phase=0, role=0):
    address = next(addresses)
    call("tensor", address, 4 * math.prod(shape), shape=shape, dtype="float32", module=module,
         phase=phase, role=role)
    return address

def free(*tensors):
    for address in tensors:
        LIBRARY.script_free(c_int64(address))
"""
# A student of three blocks, whose head lies in a mapped file, and a teacher of the same class.
DISTIL = """
describe(1, 1, "", "Net")
describe(2, 1, "head", "Linear")
describe(3, 1, "layers", "ModuleList")
UPS = [11, 13, 15]
for index, up in enumerate(UPS):
    describe(up - 1, 1, f"layers.{index}", "Layer")
    describe(up, 1, f"layers.{index}.up", "Linear")
    tensor([512, 512], up, role=PARAMETER)
    tensor([512, 512], up, role=GRADIENT)
    tensor([2, 512, 512], up, role=STATE)
file, address = mapping(5 << 20)
call("parameter", address, 5 << 20, module=2, role=PARAMETER)
describe(20, 20, "", "Net")
describe(21, 20, "head", "Linear")
tensor([1024, 1024], 21, role=PARAMETER)
for step in range(3):
    LIBRARY.memtrace_step_begin(b"train")
    kept = [tensor([BATCH, 1024, 256], up, FORWARD) for up in UPS]
    free(tensor([BATCH, 1024, 1024], 1, BACKWARD), *kept)
"""


def record(folder, text):
    assert run(script(PRELUDE + text), folder, env=SCRIPTED).stderr == ""
    return folder


@pytest.fixture(scope="module")
def distilled(tmp_path_factory):
    return record(tmp_path_factory.mktemp("distilled"), "BATCH = 8" + DISTIL)


def shown(folder, *options, width=None):
    env = {"LC_ALL": "C.UTF-8"} | ({"COLUMNS": width} if width else {})
    text = run_report(folder, *options, "trace.zst", env=env).stdout
    assert max(map(columns, text.splitlines())) <= (width or 200), text
    assert all(row.isprintable() for row in text.splitlines()), text
    return text


def table_in(text):
    """The cells of the rows that begin with a size."""
    rows = [row.strip() for row in text.splitlines() if re.match(r" +(0|[\d.]+ \w?i?B)  ", row)]
    return [re.split(r"(?<=B|-) +|  +", row) for row in rows]


def test_the_tree_folds_layers_and_keeps_models_apart(distilled):
    text = shown(distilled, "--by", "module")

    assert "peak 72.0 MiB in step 0, during the backward pass" in text
    assert text.splitlines()[1].split() == [
        *("at", "peak", "share", "parameters", "gradients", "optimizer", "activations"),
        *("mapped", "module"),
    ]
    trained = ["3.00 MiB", "3.00 MiB", "6.00 MiB"]
    assert table_in(text) == [
        ["68.0 MiB", "94%", *trained, "56.0 MiB", "5.00 MiB", "Net"],
        ["32.0 MiB", "44%", "-", "-", "-", "32.0 MiB", "-", "(itself)"],
        ["36.0 MiB", "50%", *trained, "24.0 MiB", "-", "layers.*.up (3 x Linear)"],
        ["0", "-", "-", "-", "-", "5.00 MiB", "head (Linear)"],
        ["4.00 MiB", "6%", "4.00 MiB", "-", "-", "-", "-", "Net #2"],
        ["4.00 MiB", "6%", "4.00 MiB", "-", "-", "-", "-", "head (Linear)"],
    ]
    assert "inferred" not in text


def test_a_narrow_tree_keeps_its_names_and_says_what_it_left_out(distilled):
    text = shown(distilled, "--by", "module", width=70)

    assert table_in(text)[2] == [
        "36.0 MiB",
        "50%",
        "3.00 MiB",
        "24.0 MiB",
        "layers.*.up (3 x Linear)",
    ]
    assert "The smallest roles do not fit" in text


def test_tensors_are_grouped_by_shape(distilled):
    text = shown(distilled, "--by", "tensor")
    up = "Net: layers.*.up"

    assert sorted(row[:5] for row in table_in(text)) == [
        ["24.0 MiB", "33%", "activations", up, "3 x float32[8, 1024, 256]"],
        ["3.00 MiB", "4%", "gradients", up, "3 x float32[512, 512]"],
        ["3.00 MiB", "4%", "parameters", up, "3 x float32[512, 512]"],
        ["32.0 MiB", "44%", "activations", "Net", "1 x float32[8, 1024, 1024]"],
        ["4.00 MiB", "6%", "parameters", "Net #2: head", "1 x float32[1024, 1024]"],
        ["6.00 MiB", "8%", "optimizer state", up, "3 x float32[2, 512, 512]"],
    ]
    assert "Another 5.00 MiB of parameters" in text


@pytest.mark.parametrize("width", [80, 100])
def test_the_summary_tells_phase_roles_tensors_lifetimes_and_sizes(distilled, width):
    text = shown(distilled, "--space", SCRIPTED_SPACE, width=width)
    words = words_of(text)

    assert len(text.splitlines()) <= 35
    assert (
        "peaked at 72.0 MiB in step 0, during the backward pass. Of that, 56.0 MiB was temporary "
        "(freed within its step) and 16.0 MiB was persistent"
    ) in words
    assert (
        "at the peak: 56.0 MiB activations, 7.00 MiB parameters, 6.00 MiB optimizer state, "
        "3.00 MiB gradients. Another 5.00 MiB of parameters were memory-mapped from a file."
    ) in words
    for row in (
        "32.0 MiB 44% activations Net 1 x float32[8,1024,1024]",
        "24.0 MiB 33% activations Net: layers.*.up 3 x float32[8,1024,256]",
    ):
        assert f"{row} scripted_labels.py:" in words.replace(", ", ",")
    assert "Tensor sizes from 1.00 MiB to 32.0 MiB" in words
    assert re.search(
        r"temporary +[▁-█]+ median 8.00 MiB +persistent [▁-█]+ median 1.00 MiB\n", text
    )
    assert "Next: memtrace report --by module" in words


def test_a_failed_request_has_its_shape_module_and_phase(tmp_path):
    failure = """
call("failure", 1 << 40, shape=[256, 1 << 30], dtype="float32", module=13, phase=FORWARD)
"""
    words = words_of(summary(record(tmp_path, "BATCH = 1" + DISTIL + failure)))

    assert "An allocation of 1.00 TiB failed in step 2, during the forward pass, with" in words
    assert "It was for a tensor float32[256, 1073741824] in layers.1.up." in words


def test_small_modules_and_tensors_are_summed_up_unless_a_space_is_chosen(tmp_path):
    text = """
describe(1, 1, "", "Net")
describe(2, 1, "big", "Linear")
tensor([1024, 1024], 2, role=PARAMETER)
for serial in range(3, 63):
    describe(serial, 1, f"small{serial}", "Linear")
    tensor([256], serial, role=PARAMETER)
"""
    record(tmp_path, text)

    assert table_in(shown(tmp_path, "--by", "module"))[-1] == [
        *("60.0 KiB", "1%", "60.0 KiB", "(60 smaller)")
    ]
    assert table_in(shown(tmp_path, "--by", "tensor"))[-1][0] == "41.0 KiB"
    for by in ("module", "tensor"):
        assert shown(tmp_path, "--by", by, "--space", SCRIPTED_SPACE).count("small") == 60


@pytest.mark.parametrize("prefix", ["", "base_model.model."])
def test_the_summary_keeps_long_paths_and_unrelated_lines_apart(tmp_path, prefix):
    text = f"""
describe(1, 1, "", "T5")
for serial, half in enumerate(["encoder", "decoder"], 2):
    describe(serial, 1, "{prefix}" + half + ".block.layer.DenseReluDense.wi", "Linear")
    tensor([serial, 1024, 1024], serial, role=PARAMETER)
"""
    for line, mib in ((1, 7), (2, 5)):
        words = f"c_int64({line << 50}), c_int64({mib << 20}), *[c_int64(0)] * 6"
        text += f"LIBRARY.script_tensor({words})\n"
    rows = table_in(summary(record(tmp_path, text)))

    assert [row[0] for row in rows] == ["12.0 MiB", "8.00 MiB", "7.00 MiB", "5.00 MiB"]
    assert "decoder" in rows[0][3] and "encoder" in rows[1][3]


@pytest.mark.parametrize(
    ("calls", "heading"),
    [(1, "6 tokens generated, "), (2, "12 tokens generated in 2 steps, one for each call of")],
)
def test_generation_is_told_in_tokens_and_names_its_cache(tmp_path, calls, heading):
    text = f"""
describe(1, 1, "", "Net")
describe(2, 1, "attn", "Attention")
tensor([512, 512], 2, role=PARAMETER)
for _ in range({calls}):
    free(tensor([4], 0))
    call("tensor", 1 << 30, 16, phase=GENERATION)
    free(1 << 30)
    cache = []
    for token in range(6):
        free(tensor([256], 0, GENERATION))
        cache.append(tensor([2, 512, 512], 2, GENERATION, KV_CACHE))
    free(*cache)
"""
    words = words_of(summary(record(tmp_path, text)))

    assert heading in words and "during generation" in words
    assert "at the peak: 12.0 MiB KV cache, 1.00 MiB parameters." in words
    assert not re.search(r"train|leak", words.partition("tokens generated")[2])


def test_autocasts_copies_of_weights_are_named(tmp_path):
    text = """
describe(1, 1, "", "Net")
describe(2, 1, "up", "Linear")
tensor([1024, 1024], 2, role=PARAMETER)
call("tensor", 1 << 30, 2 << 20, shape=[1024, 1024], dtype="bfloat16", module=2, phase=FORWARD)
"""
    text = summary(record(tmp_path, text))

    assert "at the peak: 4.00 MiB parameters, 2.00 MiB weight copies." in words_of(text)
    assert table_in(text)[1][:4] == ["2.00 MiB", "33%", "weight copies", "up"]


@pytest.mark.parametrize("width", [40, 80, 100])
def test_users_names_stay_text_and_fit(tmp_path, width):
    text = """
describe(1, 1, "", "\\x1b[2J" + "Net" * 40)
describe(2, 1, "deep." * 40 + "a\\nb%s", "\\u202eClass")
describe(3, 3, "", "\\x1b[2J" + "Net" * 40)
describe(4, 3, "\\u5c64" * 70, "Wide")
tensor([2] * 20, 2, FORWARD, PARAMETER)
tensor([1 << 20], 4, FORWARD, PARAMETER)
"""
    record(tmp_path, text)

    for options in (["--by", "module"], ["--by", "tensor"], []):
        text = shown(tmp_path, *options, width=width)
        assert width < 80 or ("a\\nb%s" in text and "#2" in text), text


@pytest.mark.parametrize("by", ["module", "tensor"])
def test_a_trace_without_the_facts_says_why(tmp_path, by):
    run([program("scripted_calls"), "keep", MIB], tmp_path)
    assert shown(tmp_path, "--by", by).splitlines() == [
        f"--by {by} shows PyTorch's or TensorFlow's tensors, and this process has none.",
        "Try --by line instead.",
    ]

    (tmp_path / "bare").mkdir()
    text = shown(record(tmp_path / "bare", 'call("tensor", 1 << 40, 4096)'), "--by", by)
    assert f"has no {'modules' if by == 'module' else 'shapes'} for the tensors" in text
    assert "run the job again" in text


def test_a_difference_names_modules_and_shapes(tmp_path, distilled):
    record(tmp_path, "BATCH = 4" + DISTIL)
    options = ["--diff", distilled / "trace.zst", "--space", SCRIPTED_SPACE]
    result = report(tmp_path, *options)
    change = result["diff"]["spaces"][SCRIPTED_SPACE]

    def mib(row):
        return row["at_peak_bytes"]["base"] / MIB, row["at_peak_bytes"]["now"] / MIB

    assert [(row["model"], row["path"], mib(row)) for row in change["modules"]] == [
        ("Net", "", (32, 16)),
        ("Net", "layers.*.up", (36, 24)),
    ]
    assert [(row["shape"], row["role"], row["count"], mib(row)) for row in change["tensors"]] == [
        ([8, 1024, 1024], "activations", {"base": 1, "now": 0}, (32, 0)),
        ([8, 1024, 256], "activations", {"base": 3, "now": 0}, (24, 0)),
        ([4, 1024, 1024], "activations", {"base": 0, "now": 1}, (0, 16)),
        ([4, 1024, 256], "activations", {"base": 0, "now": 3}, (0, 12)),
    ]
    assert undocumented_keys(result) == []

    words = words_of(shown(tmp_path, *options))
    assert "-12.0 MiB 36.0 MiB 24.0 MiB Net: layers.*.up" in words
    assert "-24.0 MiB 24.0 MiB 0 float32[8, 1024, 256] activations, count 3 to 0" in words
