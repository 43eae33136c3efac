"""A program with one of gcc's shared sanitizers starts, is recorded, and has its bugs found."""

import functools
import re

import pytest

from harness import PREFIX, ROOT, run
from unharmed import exact, run_both

OWN_OPTIONS = 'extern "C" const char *__asan_default_options() { return "exitcode=42"; }'
NO_OPTIONS = {"ASAN_OPTIONS": "", "UBSAN_OPTIONS": ""}


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    @functools.cache
    def build_with(sanitizer, more_source=""):
        folder = tmp_path_factory.mktemp(sanitizer)
        (folder / "more.cpp").write_text(more_source)
        sources = [ROOT / "test/programs/memory_bugs.cpp", "more.cpp"]
        run(["g++", f"-fsanitize={sanitizer}", *sources, "-o", "bugs"], folder, traced=False)
        if run(["./bugs", "none"], folder, traced=False, env=NO_OPTIONS, status=None).returncode:
            pytest.skip(f"the {sanitizer} sanitizer does not work on this kernel")
        return folder / "bugs"

    return build_with


@pytest.mark.parametrize("sanitizer", ["address", "leak", "thread", "undefined"])
def test_a_clean_program_is_recorded(tmp_path, build, sanitizer):
    exact(tmp_path, run_both([build(sanitizer), "none"], tmp_path, env=NO_OPTIONS))


def test_under_memtrace_run(tmp_path, build):
    command = [PREFIX / "bin/memtrace", "run", "--", build("address"), "none"]
    exact(tmp_path, run(command, tmp_path, traced=False).stdout)


@pytest.mark.parametrize(
    ("sanitizer", "bug", "finding"),
    [
        ("address", "overflow", "heap-buffer-overflow"),
        ("address", "use_after_free", "heap-use-after-free"),
        ("address", "mismatch", r"alloc-dealloc-mismatch \(operator new \[\] vs free\)"),
        ("address", "leak", "Direct leak of 1234 byte"),
        ("leak", "leak", "Direct leak of 1234 byte"),
        ("thread", "race", "data race"),
        ("undefined", "signed_overflow", "signed integer overflow"),
    ],
)
def test_a_bug_is_found_as_untraced(tmp_path, build, sanitizer, bug, finding):
    command = [build(sanitizer), bug]
    bare = run(command, tmp_path, traced=False, env=NO_OPTIONS, status=None)
    traced = run(command, tmp_path, env=NO_OPTIONS, status=bare.returncode)
    assert re.search(finding, bare.stderr)
    assert re.search(finding, traced.stderr)


@pytest.mark.parametrize(("options", "status"), [("", 42), ("exitcode=43", 43)])
def test_the_programs_own_options_hold(tmp_path, build, options, status):
    command = [build("address", OWN_OPTIONS), "overflow"]
    result = run(command, tmp_path, env={"ASAN_OPTIONS": options}, status=status)
    assert "heap-buffer-overflow" in result.stderr
