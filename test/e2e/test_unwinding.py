"""The library loads no unwinder, and its hooks work with the one that the program has."""

import ctypes.util

import pytest

from test_binding import LOADER, allocations, build, place
from unharmed import run_both

RUNTIME_THAT_FAILS = """
    void (*on_failure)(void);
    void *_Znwm(size_t size) { return on_failure(), NULL; }
"""
CATCHES = """
    extern "C" void (*on_failure)();
    extern "C" void work() {
        on_failure = [] { throw 7; };
        try {
            printf("%p", operator new(0));
        } catch (int number) {
            printf("caught %d", number);
        }
        void *volatile block = malloc(90000);
        free(block);
    }
"""


def test_a_plugin_gets_the_libgcc_that_it_brings(tmp_path):
    (tmp_path / "versions").write_text("GCC_99.0 { global: newest; };")
    flags = "-Wl,-soname,libgcc_s.so.1,--version-script=versions"
    newer = build(tmp_path, "libgcc_s.so.1", "int newest(void) { return 99; }", flags)
    source = 'int newest(void); void work(void) { printf("%d", newest()); }'
    build(tmp_path, "libwork.so", source, newer, "-static-libgcc")
    loader = build(tmp_path, "app", LOADER)
    assert run_both([loader, "./libwork.so"], tmp_path) == "99"


def library(name):
    return "-l:" + (ctypes.util.find_library(name) or pytest.skip(f"there is no lib{name}"))


@pytest.mark.parametrize("where", ["linked", "dlopened"])
@pytest.mark.parametrize("unwinder", ["libgcc_s", "LLVM's", "a hidden one"])
def test_an_exception_passes_a_hook_and_runs_its_cleanup(tmp_path, unwinder, where):
    """The hook of new mutes the thread for a block of no bytes, and only its cleanup ends that."""
    build(tmp_path, "libc++mock.so", RUNTIME_THAT_FAILS)
    flags = []
    if unwinder == "LLVM's":
        flags = ["-nodefaultlibs", library("c++abi"), "-l:libunwind.so.1", "-lc"]
    elif unwinder == "a hidden one":
        flags = ["-static-libgcc", "-static-libstdc++", "-Wl,--exclude-libs=ALL"]
    command = place(tmp_path, where, CATCHES, "-lc++mock", *flags, compiler="c++")
    assert run_both(command, tmp_path) == "caught 7"
    assert allocations(tmp_path, "host", "--min-size", 90000) == (1, 90000)
