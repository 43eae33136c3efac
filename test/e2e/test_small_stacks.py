"""The hooks take little of a stack that the program has made, and nothing of a small thread's."""

import pytest

from harness import program, run

WORK = ["malloc", "realloc", "mmap", "fork", "exec"]
# What docs/limits.md promises.
MOST_EXTRA_BYTES = 1280


def untraced_and_traced(folder, *words):
    command = [program("stack_need"), *words]
    return (int(run(command, folder, traced).stdout) for traced in (False, True))


@pytest.mark.parametrize("work", WORK)
def test_a_small_thread_has_as_much_to_spare_as_untraced(tmp_path, work):
    untraced, traced = untraced_and_traced(tmp_path, "thread", work)
    assert traced >= untraced


@pytest.mark.parametrize("work", WORK)
@pytest.mark.parametrize("kind", ["context", "signal"])
def test_a_stack_that_the_program_made(tmp_path, kind, work):
    untraced, traced = untraced_and_traced(tmp_path, kind, work)
    assert traced <= untraced + MOST_EXTRA_BYTES
