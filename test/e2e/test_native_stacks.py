"""Native stacks as they are recorded, against glibc's backtrace(), and the harm they could do."""

import functools
import math
import platform
import re
import shutil
import sys
from bisect import bisect
from pathlib import Path

import pytest

from gpu import UNSEEN, needs_hooks, run_on_standin
from harness import LIBRARY, program, report, run
from recorded_stacks import CUT, NATIVE, PYTHON, SAMPLED, recorded_blocks
from unharmed import LEDGER_FLOOR, copy_tree, exact, in_namespaces, only_message, run_both

PATHS, ODD = program("call_paths"), program("odd_stacks")
CALL_BACK = program("libcall_back.so")
ALL = {"MEMTRACE_STACKS": "all"}
LIBUNWIND = f"libunwind-{platform.machine()}.so.8"

x86_only = pytest.mark.skipif(platform.machine() != "x86_64", reason="it holds x86-64 code")


def printed_stacks(stdout):
    rows = [line.split()[1:] for line in stdout.splitlines() if line.startswith("stack ")]
    assert rows
    return {
        int(size): [(call.split(":")[0], int(call.split(":")[1])) for call in calls]
        for size, *calls in rows
    }


def stacks_by_size(folder):
    return {block.size: block.stack for block in recorded_blocks(folder)}


def ledger_stacks(folder):
    return [block.stack for block in recorded_blocks(folder) if block.size == LEDGER_FLOOR]


def modules(stack):
    return [Path(call.file).name if call.file else None for call in stack if call.kind == NATIVE]


@functools.cache
def function_starts(path):
    symbols = run(["nm", "--numeric-sort", path], "/", traced=False).stdout
    return [int(start, 16) for start in re.findall(r"^(\w+) [tT] ", symbols, re.M)]


def check_calls(stack, printed):
    """The innermost frames are two calls in one function. A signal's victim has made no call."""
    assert modules(stack) == [module for module, _ in printed]
    starts = function_starts(stack[0].file)
    assert bisect(starts, stack[0].number) == bisect(starts, printed[0][1] - 1)
    for call, (module, address) in zip(stack[1:], printed[1:], strict=True):
        assert address - call.number in ((0, 1) if module == "libc.so.6" else (1,))


def check_stacks(folder, stdout):
    recorded = stacks_by_size(folder)
    for size, printed in printed_stacks(stdout).items():
        check_calls(recorded[size], printed)
    return [recorded[size] for size in printed_stacks(stdout)]


def identity(path):
    notes = run(["readelf", "--notes", path], "/", traced=False).stdout
    build_id = re.search(r"Build ID: (\w+)", notes)
    return build_id[1] if build_id else f"{path.stat().st_size}:{int(path.stat().st_mtime)}"


@pytest.mark.parametrize("build", ["", "_unoptimised", "_frame_pointers", "_fixed_address"])
def test_stacks_equal_backtrace_in_threads_handlers_and_children(tmp_path, build):
    path = program("call_paths" + build)
    stacks = check_stacks(tmp_path, run([path, "look_alikes=4", "paths=250"], tmp_path).stdout)
    assert len(stacks) == 1004
    assert {(call.file, call.name) for stack in stacks for call in stack[:1]} == {
        (str(path), identity(path))
    }


@pytest.mark.parametrize("build", ["", "_frame_pointers"])
def test_recalled_stacks_equal_backtrace(tmp_path, build):
    parent = ["repeating", "many_deep=360", "look_alikes=4"]
    child = ["in_child", "repeating", "look_alikes=4", "paths=150"]
    stdout = run([program("call_paths" + build), *parent, *child], tmp_path).stdout
    assert len(check_stacks(tmp_path, stdout)) == 968


def test_every_kind_of_block_and_failure_has_its_stack(tmp_path):
    assert len(check_stacks(tmp_path, run([PATHS, "every_call"], tmp_path).stdout)) == 12
    assert sum(block.failed for block in recorded_blocks(tmp_path)) == 4


@needs_hooks
@pytest.mark.parametrize("layer", [{}, UNSEEN], ids=["driver", "runtime"])
def test_device_blocks_lead_through_the_hooks_to_the_program(tmp_path, layer):
    """On the stand-in driver."""
    arguments = ["random_calls", 1, 3, "turns", "runtime-linked"]
    run_on_standin(tmp_path, *arguments, STANDIN_CAPACITY=2 << 20, **layer)
    blocks = [block for block in recorded_blocks(tmp_path) if not block.is_host]
    assert {block.failed for block in blocks} == {False, True}
    for block in blocks:
        assert block.stack[-1].kind == NATIVE
        assert "random_calls" in modules(block.stack)
        assert not any("libmemtrace" in name for name in modules(block.stack))


def test_none_records_no_stack_and_a_bad_mode_is_named(tmp_path):
    run([PATHS, "every_call"], tmp_path, env={"MEMTRACE_STACKS": "None"})
    assert {block.stack for block in recorded_blocks(tmp_path)} == {()}

    result = run([PATHS, "every_call"], tmp_path, env={"MEMTRACE_STACKS": "some"})
    assert "MEMTRACE_STACKS=some" in only_message(result.stderr)
    check_stacks(tmp_path, result.stdout)


def test_a_deep_stack_keeps_its_inner_frames_and_is_marked(tmp_path):
    depths = [10, 600, *range(235, 260), 600, *range(260, 235, -1), 10]
    stdout = run([PATHS, *(f"deep={depth}" for depth in depths)], tmp_path).stdout
    recorded = stacks_by_size(tmp_path)
    for size, printed in printed_stacks(stdout).items():
        calls = [call for call in recorded[size] if call.kind == NATIVE]
        assert len(calls) >= min(len(printed), 248)
        assert (recorded[size][-1].kind == CUT) == (len(calls) < len(printed))
        check_calls(calls, printed[: len(calls)])


@pytest.mark.parametrize("first", [[], ["repeating"]], ids=["walked", "recalled"])
def test_libraries_that_follow_each_other_at_one_address_keep_their_own_frames(tmp_path, first):
    """Two are the same build, and one has other frames. One name is relative."""
    copy = Path(shutil.copy(CALL_BACK, tmp_path / "libcopy.so"))
    libraries = [CALL_BACK, program("libcall_back_wide.so"), copy, CALL_BACK]
    words = [f"library={'./libcopy.so' if path == copy else path}" for path in libraries]
    stdout = run([PATHS, *first, "deep=1", *words], tmp_path).stdout
    assert len({line for line in stdout.splitlines() if line.startswith("at ")}) == 1
    assert [(stack[1].file, stack[1].name) for stack in check_stacks(tmp_path, stdout)[1:]] == [
        (str(path), identity(path)) for path in libraries
    ]


def test_stacks_pass_through_the_hooks_of_new_and_exceptions_through_stacks(tmp_path):
    run_both([program("operators"), "every_form", "failures", "new_handler"], tmp_path, env=ALL)
    blocks = recorded_blocks(tmp_path)
    assert any(block.failed for block in blocks)
    assert all(block.stack for block in blocks)
    assert not any("libmemtrace" in name for block in blocks for name in modules(block.stack))
    own = [block.stack for block in blocks if "operators" in modules(block.stack)]
    assert {(stack[-1].kind, modules(stack)[-1]) for stack in own} == {(NATIVE, "operators")}


def test_a_fiber_beside_guard_pages_gets_a_short_stack(tmp_path):
    exact(tmp_path, run_both([ODD, "fibers"], tmp_path, env=ALL))
    stacks = ledger_stacks(tmp_path)
    assert len(stacks) == 8
    assert len({stack[0] for stack in stacks}) == 1
    assert all(len(stack) < 5 for stack in stacks[::2])
    assert all(stack[-1].kind == NATIVE for stack in stacks[1::2])


@x86_only
def test_wrong_unwind_tables_cut_the_stack(tmp_path):
    exact(tmp_path, run_both([ODD, "wrong_tables"], tmp_path, env=ALL))
    assert [(modules(stack)[-2:], stack[-1].kind) for stack in ledger_stacks(tmp_path)] == [
        (["odd_stacks"] * 2, CUT)
    ] * 3


@x86_only
def test_generated_code_ends_the_stack_and_may_be_registered_with_libgcc(tmp_path):
    exact(tmp_path, run_both([ODD, "generated_code"], tmp_path, env=ALL))
    assert [(modules(stack)[-2:], stack[-1].kind) for stack in ledger_stacks(tmp_path)] == [
        (["odd_stacks", None], CUT)
    ] * 2


def test_a_new_stack_needs_little_of_a_small_threads_stack(tmp_path):
    exact(tmp_path, run_both([ODD, "little_room=4000"], tmp_path, env=ALL))
    assert modules(ledger_stacks(tmp_path)[-1])[-1] == "libc.so.6"


@pytest.mark.parametrize("mode", ["auto", "all"])
def test_descriptors_errno_and_the_loader_are_left_alone(tmp_path, mode):
    exact(tmp_path, run_both([ODD, "surroundings"], tmp_path, env={"MEMTRACE_STACKS": mode}))


@pytest.mark.parametrize("forks", [20, pytest.param(1000, marks=pytest.mark.full)])
def test_children_forked_while_threads_load_and_unwind_get_whole_stacks(tmp_path, forks):
    command = [ODD, f"plan_forks={forks}", f"fork_while_loading={CALL_BACK}"]
    exact(tmp_path, run(command, tmp_path, env=ALL).stdout)
    stacks = ledger_stacks(tmp_path)
    assert len(stacks) == forks
    assert [stack[-1].kind for stack in set(stacks)] == [NATIVE]


@pytest.mark.full
def test_a_full_table_gives_one_notice_and_exact_bytes(tmp_path):
    exact(tmp_path, run_both([ODD, "distinct_stacks=12000"], tmp_path))
    assert sum("room for more call stacks" in text for text in report(tmp_path)["warnings"]) == 1


def without_libunwind(library, *command):
    folders = ["/usr/lib", "/usr/lib64", "/usr/local/lib", *Path("/usr/lib").glob("*-linux-gnu")]
    copies = {path.resolve() for folder in folders for path in Path(folder).glob(LIBUNWIND)}
    hide = "".join(f"mount --bind /dev/null {path} && " for path in copies)
    script = f'{hide}LD_PRELOAD={library} exec "$@"'
    return [*in_namespaces("--mount"), "sh", "-c", script, "sh", *command], copies.pop()


def test_without_libunwind_the_job_says_so_once_and_keeps_each_caller(tmp_path):
    command, _ = without_libunwind(LIBRARY, PATHS, "every_call", "paths=5")
    result = run(command, tmp_path, traced=False)
    assert LIBUNWIND in only_message(result.stderr)
    assert any(LIBUNWIND in text for text in report(tmp_path)["warnings"])
    recorded = stacks_by_size(tmp_path)
    for size, printed in printed_stacks(result.stdout).items():
        check_calls(recorded[size][:-1], printed[:1])
        assert recorded[size][-1].kind == CUT


def test_a_libunwind_beside_the_library_serves(tmp_path):
    library, _, _ = copy_tree(tmp_path)
    command, system_copy = without_libunwind(library, PATHS, "every_call")
    shutil.copy(system_copy, library.parent / LIBUNWIND)
    check_stacks(tmp_path, run(command, tmp_path, traced=False).stdout)


def test_a_truncated_libunwind_is_passed_over(tmp_path):
    library, _, _ = copy_tree(tmp_path)
    _, system_copy = without_libunwind(library)
    (library.parent / LIBUNWIND).write_bytes(system_copy.read_bytes()[:20000])
    check_stacks(tmp_path, run([PATHS, "every_call"], tmp_path, env={"LD_PRELOAD": library}).stdout)


def twice_in_a_job(between):
    """A shell runs the program twice, and prints the second's stacks. It has none of its own."""
    traced = f"MEMTRACE_STACKS=auto {PATHS} every_call"
    return ["sh", "-c", f"{traced} >/dev/null && {between} && {traced}"]


def test_a_process_needs_no_libunwind_for_rules_that_another_has_learnt(tmp_path):
    library, _, _ = copy_tree(tmp_path)
    own_copy = library.parent / LIBUNWIND
    command, system_copy = without_libunwind(library, *twice_in_a_job(f"rm {own_copy}"))
    shutil.copy(system_copy, own_copy)
    result = run(command, tmp_path, traced=False, env={"MEMTRACE_STACKS": "none"})
    assert result.stderr == ""
    check_stacks(tmp_path, result.stdout)


def test_shared_rules_that_were_overwritten_are_learnt_again(tmp_path):
    (tmp_path / "spoil.py").write_text("""if True:
        import mmap, os
        with open(os.environ["MEMTRACE_JOB"].partition(":")[2], "r+b") as file:
            rules = memoryview(mmap.mmap(file.fileno(), 0))[10400:]  # after struct spool_job
        words = rules.cast("Q")[: 3 * 4096]
        used = [index for index in range(0, len(words), 3) if words[index + 2]]
        assert len(used) > 10
        assert all(words[index + 2] % 2 for index in used), "a checksum is always odd"
        for index in used:
            words[index] += 16
    """)
    command = twice_in_a_job(f"{sys.executable} -S spoil.py")
    check_stacks(tmp_path, run(command, tmp_path, env={"MEMTRACE_STACKS": "none"}).stdout)


def test_all_gives_every_small_block_a_stack_of_its_own(tmp_path):
    run([ODD, "small_blocks=100"], tmp_path, env=ALL)
    assert {block.stack[0].kind for block in recorded_blocks(tmp_path)} == {NATIVE}


def test_auto_is_exact_at_first_and_then_estimates_each_site_without_bias(tmp_path):
    run([ODD, "small_blocks=2000"], tmp_path)
    blocks = recorded_blocks(tmp_path)
    assert {block.stack[0].kind for block in blocks[:4096]} == {NATIVE}
    assert {block.stack[0].kind for block in blocks if block.size >= 4096} == {NATIVE}

    for size in 24, 64, 200, 1025, 4095:
        made = [block.stack for block in blocks[4096:] if block.size == size]
        assert {stack[0].kind for stack in made if stack} == {SAMPLED}
        chances = [1 - math.exp(-size / stack[0].number) for stack in made if stack]
        estimate = sum(1 / chance for chance in chances)
        deviation = math.sqrt(len(made) * (1 / min(chances) - 1))
        assert abs(estimate - len(made)) < 5 * deviation < len(made)
    assert sum(bool(block.stack) for block in blocks) < len(blocks) / 5


MIXED = """
import ctypes, sys
Function = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
def inner(_):
    bytearray(LEDGER_FLOOR - 1)
def outer(depth):
    ctypes.CDLL(sys.argv[1]).call_back(Function(inner), None, depth)
outer(0)
outer(1000)
""".replace("LEDGER_FLOOR", str(LEDGER_FLOOR))


@pytest.mark.parametrize("mode", ["auto", "all"])
def test_python_and_native_frames_interleave_and_a_cut_keeps_the_python_ones(tmp_path, mode):
    run([sys.executable, "-S", "-c", MIXED, CALL_BACK], tmp_path, env={"MEMTRACE_STACKS": mode})
    whole, cut = (
        [
            "cut" if call.kind == CUT else call.name if call.kind == PYTHON else "call_back"
            for call in stack
            if call.kind != NATIVE or call.file == str(CALL_BACK)
        ]
        for stack in ledger_stacks(tmp_path)
    )
    assert whole == ["inner", "call_back", "outer", "<module>"]
    assert cut[:1] + cut[-3:] == ["inner", "outer", "<module>", "cut"]
    assert set(cut[1:-3]) == {"call_back"}
    for stack in ledger_stacks(tmp_path):
        interpreter, *outer = modules(stack)
        assert "python" in interpreter
        assert (interpreter in outer) == (mode == "all")
