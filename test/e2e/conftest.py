"""What pytest needs to know about the tree under test."""

import os
import re
import signal
import sys

import pytest

pytest.register_assert_rewrite("frameworks", "torch_standin", "work_scenarios")

# test/run.py sets this while the tools under test are the sanitized ones.
SANITIZER_LOGS = os.environ.get("MEMTRACE_TEST_SANITIZER_LOGS")

# The modules that are mostly about the collector and the report.
TOOLS = "damage format fuzz_targets layers ledger mappings recovery report_cli ring summary"

os.environ.setdefault("MEMTRACE_TEST_TORCH_PYTHON", sys.executable)

# A shell's background job, or one under nohup, inherits these as ignored, and would pass that on to
# the programs that the tests interrupt. A handler is not inherited.
for number in signal.SIGHUP, signal.SIGINT, signal.SIGQUIT:
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


@pytest.fixture
def torch_python():
    """An interpreter that has PyTorch. A test that asks for it is marked `torch`."""
    return os.environ["MEMTRACE_TEST_TORCH_PYTHON"]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "torch_python" in item.fixturenames:
            item.add_marker(pytest.mark.torch)
        if item.path.stem.removeprefix("test_") in TOOLS.split():
            item.add_marker(pytest.mark.tools)


def pytest_runtest_setup(item):
    python = os.environ["MEMTRACE_TEST_TORCH_PYTHON"]
    if item.get_closest_marker("torch") and not os.path.exists(python):
        pytest.skip(f"there is no {python}; `make test-full` installs it with micromamba or conda")


@pytest.fixture(autouse=True)
def sanitizer_logs(request, monkeypatch):
    """Send the sanitizers' findings to files named after the test: the collector has no stderr.

    A collector may outlive its test, so it is test/run.py that looks for the files.
    """
    if SANITIZER_LOGS:
        name = re.sub(r"[^\w.]+", "-", request.node.nodeid)[:150]
        options = f"log_path='{SANITIZER_LOGS}/{name}'"
        monkeypatch.setenv("ASAN_OPTIONS", options)
        monkeypatch.setenv("UBSAN_OPTIONS", f"{options}:print_stacktrace=1")
