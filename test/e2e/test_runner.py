"""test/run.py may never count a suite that broke as one that passed."""

import runpy
import subprocess
import sys

import pytest

from harness import ROOT

pytestmark = pytest.mark.unsanitized
runner = runpy.run_path(str(ROOT / "test/run.py"))

SUITE = """
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <unistd.h>
#include <cmocka.h>
static void first(void **state) {}
static void second(void **state) { BODY; }
int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(first), cmocka_unit_test(second)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
"""


@pytest.mark.parametrize(
    ("body", "failed", "skipped"),
    [
        ("", 0, 0),
        ("skip()", 0, 1),
        ("fail()", 1, 0),
        ("abort()", 1, 0),
        ("exit(0)", 1, 0),
        ("_exit(0)", 1, 0),
        ("atexit(abort)", 1, 0),
        ("pause()", 1, 0),
    ],
)
def test_unit_suite_is_counted_however_it_ends(tmp_path, body, failed, skipped):
    command = ["cc", f"-DBODY={body}", "-x", "c", "-", "-lcmocka", "-o", tmp_path / "suite"]
    subprocess.run(command, input=SUITE, text=True, check=True)
    tally = runner["Tally"]()
    runner["run_unit_program"](tally, tmp_path / "suite", seconds=1 if body == "pause()" else 60)
    assert (len(tally.failures), tally.skipped) == (failed, skipped)


def test_pytest_that_left_no_results_is_a_failure(tmp_path):
    tally = runner["Tally"]()
    tally.add_suite("pytest", 0, runner["junit_outcomes"](tmp_path / "results.xml"))
    assert str(tally) == "0 passed, 1 failed, 0 skipped"


def test_sanitizer_log_is_a_failure(tmp_path):
    (tmp_path / "test_name.1234").write_text("heap-buffer-overflow")
    tally = runner["Tally"]()
    runner["count_sanitizer_logs"](tally, tmp_path)
    assert str(tally) == "0 passed, 1 failed, 0 skipped"


@pytest.mark.parametrize(
    ("allowed", "counts"),
    [
        (None, "0 passed, 0 failed, 2 skipped"),
        (["there is no GPU"], "0 passed, 1 failed, 1 skipped"),
        (["there is no GPU", "* is not installed"], "0 passed, 0 failed, 2 skipped"),
        ([], "0 passed, 2 failed, 0 skipped"),
    ],
)
def test_a_skip_that_is_not_listed_is_a_failure(tmp_path, allowed, counts):
    (tmp_path / "test_skips.py").write_text(
        "import pytest\n"
        "def test_gpu(): pytest.skip('there is no GPU')\n"
        "@pytest.mark.skipif(True, reason='mpirun is not installed')\n"
        "def test_mpi(): pass\n"
    )
    command = [sys.executable, "-m", "pytest", "--junitxml=results.xml"]
    subprocess.run(command, cwd=tmp_path, capture_output=True, check=True)
    tally = runner["Tally"](allowed_skips=allowed)
    tally.add_suite("pytest", 0, runner["junit_outcomes"](tmp_path / "results.xml"))
    assert str(tally) == counts
