"""The report's modules, tensors and roles, on tensors whose labels a script gives."""

import json
import signal
from collections import Counter

import pytest

from harness import report, run, run_report
from labels import SCRIPTED, SCRIPTED_SPACE, script
from views import undocumented_keys

PRELUDE = """
import itertools, math
FORWARD, BACKWARD, OPTIMIZER, INFERENCE, GENERATION = range(1, 6)
PARAMETER, BUFFER, GRADIENT, BUCKET, STATE, KV_CACHE = range(1, 7)
addresses = itertools.count(1 << 32, 1 << 24)
def new(*shape, dtype="float32", **parts):
    address, size = next(addresses), math.prod(shape) * (4 if dtype == "float32" else 2)
    call("tensor", address, size, shape=list(shape), dtype=dtype, **parts)
    return address
def free(*tensors):
    for address in tensors:
        LIBRARY.script_free(c_int64(address))
def owned(role, module, *shape, **parts):
    call("relabel", (address := new(*shape, **parts)), role=role, module=module)
    return address
def churn():
    dice = random.Random(0)
    for _ in range(60_000):
        bytearray(dice.randint(600, 4000))
for serial, path, name in [(1, "", "Net"), (2, "embed", "Embedding"), (3, "up", "Linear"),
                           (4, "act", "ReLU"), (5, "head", "Linear")]:
    describe(serial, 1, path, name)
"""
# The head's weight is tied to the embedding's. The batch has 30 rows, as the weight of `up` has.
ONE_PASS = """
describe(6, 6, "", "Teacher"); describe(7, 6, "up", "Conv1d")
owned(PARAMETER, 2, 100, 20); owned(PARAMETER, 3, 30, 20); owned(PARAMETER, 3, 30)
owned(BUFFER, 3, 7); owned(PARAMETER, 7, 9, 9); owned(STATE, 2, 100, 20, phase=OPTIMIZER)
new(11)
new(50, role=BUCKET)
file, address = mapping(1 << 16)
call("parameter", address, 13 * 17 * 4, module=7, role=PARAMETER, shape=[13, 17], dtype="float32")
passing = [
    new(3, 10, 20, phase=FORWARD, module=2),
    new(30, 30, phase=FORWARD, module=3), new(30, 30, phase=FORWARD, module=3),
    new(100, 20, dtype="bfloat16", phase=FORWARD, module=5),
    new(20, 100, phase=BACKWARD, module=5),
    new(30, 20, phase=BACKWARD, module=3),
    new(1, 30, phase=BACKWARD, module=3),
    new(17, 13, phase=BACKWARD, module=7),
    owned(GRADIENT, 3, 20, 30, phase=BACKWARD),
]
"""
EXPECTED = {
    (1, "embed", "parameters", None): 8000,
    (1, "up", "parameters", None): 2400 + 120,
    (1, "up", "parameters", "buffer"): 28,
    (2, "up", "parameters", None): 324,
    (1, "embed", "optimizer", None): 8000,
    (None, None, "other", None): 44,
    (None, None, "gradients", "bucket"): 200,
    (1, "embed", "activations", None): 2400,
    (1, "up", "activations", None): 7200 + 2400,
    (1, "head", "other", "parameter_copy"): 4000,
    (1, "head", "gradients", "gradient_temporary"): 8000,
    (1, "up", "gradients", "gradient_temporary"): 120,
    (2, "up", "gradients", "gradient_temporary"): 884,
    (1, "up", "gradients", None): 2400,
}


def record(folder, text, status=0, **env):
    run(script(PRELUDE + text), folder, env=SCRIPTED | env, status=status)


def checked_space(result, process=0):
    space = result["processes"][process]["spaces"][SCRIPTED_SPACE]
    by_role, by_module = Counter(), Counter()
    for row in space["tensors"]:
        by_role[row["role"]] += row["at_peak_bytes"]
        by_module[row["model"], row["module"], row["role"]] += row["at_peak_bytes"]

    assert undocumented_keys(result) == []
    assert by_role.total() == space["peak"]["bytes"]
    assert by_role == Counter(space["peak"]["roles"])
    assert by_module == Counter(
        {(m["model"], m["path"], r): n for m in space["modules"] for r, n in m["roles"].items()}
    )
    for table in (space["tensors"], space["modules"]):
        sizes = [row["at_peak_bytes"] for row in table]
        assert sum(sizes) == space["peak"]["bytes"]
        assert sizes == sorted(sizes, reverse=True)
    return space


def uses(space):
    totals = Counter()
    for row in space["tensors"]:
        totals[row["model"], row["module"], row["role"], row["kind"]] += row["at_peak_bytes"]
    return totals


@pytest.mark.parametrize("wraps", [False, True])
def test_each_tensor_of_the_peak_has_its_module_shape_and_role(tmp_path, wraps):
    ring = {"MEMTRACE_MAX_SIZE": "64K", "MEMTRACE_STACKS": "none"} if wraps else {}
    record(tmp_path, ONE_PASS + "free(*passing)\n" + "churn()" * wraps, **ring)
    result = report(tmp_path)
    space = checked_space(result)
    classes = {(m["model"], m["path"]): (m["model_class"], m["class"]) for m in space["modules"]}
    (pair,) = (row for row in space["tensors"] if row["shape"] == [30, 30])

    assert result["processes"][0]["wrapped"] == wraps
    assert uses(space) == EXPECTED
    assert (space["peak"]["phase"], space["peak"]["roles_inferred"]) == ("backward", False)
    assert (classes[1, "up"], classes[2, "up"]) == (("Net", "Linear"), ("Teacher", "Conv1d"))
    assert (pair["count"], pair["dtype"], pair["phase"]) == (2, "float32", "forward")
    assert space["mapped_parameter_bytes"] == 884


def test_a_filter_by_size_leaves_tables_that_add_up(tmp_path):
    record(tmp_path, ONE_PASS + "free(*passing)")
    space = checked_space(report(tmp_path, "--min-size", "4000"))

    assert uses(space) == {key: n for key, n in EXPECTED.items() if n in (4000, 8000)}


def test_a_filter_by_step_shows_that_steps_tensors(tmp_path):
    text = """
owned(PARAMETER, 3, 30, 20)
for rows in (900, 50, 700):
    LIBRARY.memtrace_step_begin(b"train")
    free(new(rows, 8), new(rows, 9, phase=FORWARD, module=3), new(20, 30, phase=OPTIMIZER))
"""
    record(tmp_path, text)
    space = checked_space(report(tmp_path, "--steps", "1:2"))

    assert space["peak"]["phase"] == "optimizer"
    assert uses(space) == {
        (1, "up", "parameters", None): 2400,
        (None, None, "activations", None): 50 * 8 * 4,
        (1, "up", "activations", None): 50 * 9 * 4,
        (None, None, "other", None): 2400,
    }


def test_a_job_that_is_killed_in_its_first_backward_pass_has_gradients(tmp_path):
    text = """
owned(PARAMETER, 3, 30, 20)
new(30, 20, phase=FORWARD, module=2); new(30, 20, phase=BACKWARD, module=4)
new(30, 20, phase=BACKWARD, module=3)
call("failure", 1 << 40, shape=[1 << 19, 1 << 20], dtype="float16", phase=BACKWARD, module=2)
os.kill(os.getpid(), 9)
"""
    record(tmp_path, text, status=-signal.SIGKILL)
    space = checked_space(report(tmp_path))
    (failure,) = space["failures"]

    assert uses(space) == {
        (1, "up", "parameters", None): 2400,
        (1, "embed", "activations", None): 2400,
        (1, "act", "activations", None): 2400,
        (1, "up", "gradients", "gradient_temporary"): 2400,
    }
    assert json.dumps([failure[key] for key in ("shape", "dtype", "module", "model", "phase")]) == (
        '[[524288, 1048576], "float16", "embed", 1, "backward"]'
    )


def test_fsdps_buffers_and_the_state_of_a_killed_update_are_told_by_their_stacks(tmp_path):
    text = """
for name, file in [("unshard", "distributed/fsdp/a"), ("post_backward", "distributed/fsdp/b"),
                   ("_init_group", "optim/adam")]:
    exec(compile(f"def {name}(*a, **k): new(*a, **k)", f"/lib/torch/{file}.py", "exec"))
owned(PARAMETER, 3, 15, 20)
new(8, 20, phase=FORWARD, module=2)
unshard(601, phase=BACKWARD, module=3)
passing = new(20, 30, phase=BACKWARD, module=3), new(8, 20, phase=BACKWARD, module=3)
post_backward(602, phase=BACKWARD, module=1)
_init_group(15, 20, phase=OPTIMIZER)
free(*passing)
os.kill(os.getpid(), 9)
"""
    record(tmp_path, text, status=-signal.SIGKILL)

    assert uses(checked_space(report(tmp_path))) == {
        (1, "up", "parameters", None): 1200,
        (1, "embed", "activations", None): 640,
        (1, "up", "other", "parameter_copy"): 2404,
        (1, "up", "gradients", "gradient_temporary"): 2400,
        (1, "up", "activations", None): 640,
        (1, "", "gradients", "gradient_temporary"): 2408,
        (None, None, "optimizer", None): 1200,
    }


def test_each_of_several_merged_ranks_keeps_its_tables(tmp_path):
    for rank in "01":
        env = {"RANK": rank, "WORLD_SIZE": "2", "MEMTRACE_OUTPUT": f"rank{rank}.zst"}
        record(tmp_path, ONE_PASS + "free(*passing)", TORCHELASTIC_RUN_ID="job", **env)
    result = report(tmp_path, "rank0.zst", trace="rank1.zst")

    assert [uses(checked_space(result, rank)) for rank in (0, 1)] == [EXPECTED] * 2


def test_roles_are_called_inferred_without_the_probes_parameters(tmp_path):
    record(tmp_path, "new(30, 20); new(5, 20, phase=FORWARD, module=3)")

    assert checked_space(report(tmp_path))["peak"]["roles_inferred"]


def test_roles_are_called_inferred_in_a_space_that_the_weights_only_passed_through(tmp_path):
    record(
        tmp_path, "LIBRARY.script_passing_cpu_tensor(c_int64(2400)); owned(PARAMETER, 3, 30, 20)"
    )
    spaces = report(tmp_path)["processes"][0]["spaces"]

    assert spaces["torch:cpu"]["peak"]["roles_inferred"]
    assert not spaces[SCRIPTED_SPACE]["peak"]["roles_inferred"]


def test_the_smallest_of_very_many_shapes_keep_only_their_role(tmp_path):
    text = "owned(PARAMETER, 3, 1 << 16)\nfor n in range(1, 20_101): new(n, phase=FORWARD)"
    record(tmp_path, text, MEMTRACE_STACKS="none")
    rows = checked_space(report(tmp_path))["tensors"]
    (rest,) = (row for row in rows if row["shape"] is None)

    assert len(rows) == 20_001
    assert (rest["count"], rest["at_peak_bytes"]) == (101, 4 * sum(range(1, 102)))


def test_a_loss_that_forward_makes_belongs_to_the_model_that_called_it(tmp_path):
    text = """
describe(6, 6, "", "CrossEntropyLoss"); describe(7, 7, "", "MSELoss")
owned(PARAMETER, 3, 30, 20)
def _call_impl(function, *shape, **parts): function(*shape, **parts)
def forward():
    _call_impl(new, 8, 5, phase=FORWARD, module=3)
    _call_impl(new, 8, 6, phase=FORWARD, module=6)
_call_impl(forward)
_call_impl(new, 8, 7, phase=FORWARD, module=7)
new(8, 6, phase=BACKWARD, module=6)
"""
    record(tmp_path, text)
    modules = checked_space(report(tmp_path))["modules"]

    assert {(m["model"], m["path"], m["class"]): m["at_peak_bytes"] for m in modules} == {
        (1, "up", "Linear"): 2400 + 160,
        (1, "", "Net"): 2 * 192,
        (2, "", "MSELoss"): 224,
    }


EVALUATED = """
owned(PARAMETER, 3, 30, 20)
def train():
    LIBRARY.memtrace_step_begin(b"train")
    free(new(8, 20), new(8, 50, phase=FORWARD, module=3), new(8, 50, phase=BACKWARD, module=3))
train(); train(); train()
LIBRARY.memtrace_step_begin(b"eval")
kept = []
for _ in range(10):
    kept.append(new(1, 64))
    free(new(1, phase={phase}, module=2))
    kept.append(new(256, 1024, phase={phase}, module=5))
    free(new({rows}, 1024, phase={phase}, module=4))
    if not {keeps}: free(kept.pop())
free(*kept)
train(); train()
"""


def evaluated(folder, **options):
    record(folder, EVALUATED.format(**options))
    result = report(folder)
    (finding,) = result["processes"][0]["findings"]
    return checked_space(result), finding["text"]


def test_what_an_evaluation_keeps_of_its_batches_is_named(tmp_path):
    space, text = evaluated(tmp_path, phase="INFERENCE", rows=1, keeps=True)
    (outputs,) = (row for row in space["tensors"] if row["kind"] == "evaluation_output")

    # The last two batches' outputs have not yet outlived two more, and the inputs are no outputs.
    assert (outputs["role"], outputs["phase"], outputs["count"]) == ("other", "evaluation", 8)
    assert uses(space)[None, None, "other", None] == 10 * 64 * 4
    assert "kept 8.00 MiB of its batches' outputs, such as 8 x float32[256, 1024]." in text
    assert "Try keeping each batch's metrics instead of its outputs" in text
    assert "at the peak: 8.00 MiB evaluation outputs, 2.00 MiB activations" in (
        run_report(tmp_path, "trace.zst").stdout
    )


@pytest.mark.parametrize(
    ("phase", "advice"),
    [
        ("INFERENCE", "a smaller evaluation batch."),
        ("FORWARD", "evaluating under torch.no_grad(),"),
    ],
)
def test_no_grad_is_advised_only_for_an_evaluation_with_gradients(tmp_path, phase, advice):
    _, text = evaluated(tmp_path, phase=phase, rows=2048, keeps=False)

    assert f"Try {advice}" in text


GENERATE = """
owned(PARAMETER, 3, 30, 20)
def generate(tokens):
    free(new(1, phase=GENERATION))
    cache = new(1, phase=GENERATION)
    for length in range(1, tokens + 1):
        free(new(4, 20, phase=GENERATION, module=2))
        old, cache = cache, owned(KV_CACHE, 3, length, 1 << 16, phase=GENERATION)
        free(old, new(4, 100, phase=GENERATION, module=5), new(4, phase=GENERATION))
    return cache
"""


def test_generation_has_tokens_and_a_kv_cache_but_no_steps_and_no_leak(tmp_path):
    record(tmp_path, GENERATE + "generate(40)")
    result = report(tmp_path)
    (process,), space = result["processes"], checked_space(result)

    assert (process["activity"], process["generated_tokens"]) == ("generation", 40)
    assert (process["step_count"], process["findings"]) == (0, [])
    assert space["peak"]["phase"] == "generation"
    assert space["kv_cache_bytes"] == (39 + 40) << 18


@pytest.mark.parametrize(("keep", "kinds"), [("free", []), ("kept.append", ["growth"])])
def test_each_of_many_calls_of_generate_is_a_step(tmp_path, keep, kinds):
    record(tmp_path, GENERATE + f"kept = []\nfor _ in range(30): {keep}(generate(3))")
    result = report(tmp_path)
    (process,) = result["processes"]

    assert [step["kind"] for step in checked_space(result)["steps"]] == ["generate"] * 30
    assert process["generated_tokens"] == 90
    assert [finding["kind"] for finding in process["findings"]] == kinds


def test_a_kv_cache_that_grows_in_each_marked_step_is_no_leak(tmp_path):
    text = """
owned(PARAMETER, 3, 30, 20)
cache = new(1)
for length in range(1, 41):
    LIBRARY.memtrace_step_begin(b"token")
    old, cache = cache, owned(KV_CACHE, 3, length, 1 << 16, phase=INFERENCE)
    free(old)
"""
    record(tmp_path, text)

    assert report(tmp_path)["processes"][0]["findings"] == []
