"""The check of `make lint` that each folder includes only what the architecture allows."""

import sys

import pytest

from harness import ROOT, run

pytestmark = pytest.mark.unsanitized

TABLE = "docs/internals/architecture.md"
HEADERS = "lib/base/map.h", "lib/collect/recover.h", "lib/collect/serve.h", "lib/text/text.h"


def check(folder, source, line, status, rows=""):
    """Check a tree that has the project's table, a few empty headers and this line."""
    table = (ROOT / TABLE).read_text() + rows
    files = dict.fromkeys(HEADERS, "") | {source: f"\n{line}\n", TABLE: table}
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    command = [sys.executable, ROOT / "test/check_includes.py", "."]
    return run(command, folder, traced=False, status=status).stderr


@pytest.mark.parametrize("name", ['"collect/recover.h"', '"base/map.h"', "<stdio.h>"])
def test_allowed_include_passes(tmp_path, name):
    assert check(tmp_path, "lib/run/a.c", f"#include {name}", 0) == ""


@pytest.mark.parametrize(
    ("source", "line", "header"),
    [
        ("lib/steps/a.c", '#include "text/text.h"', "lib/text/text.h"),
        ("lib/base/a.h", "#  include <text/text.h>", "lib/text/text.h"),
        ("preload/a.S", '#include "../lib/text/text.h"', "lib/text/text.h"),
        ("lib/run/a.c", '#include "collect/serve.h"', "lib/collect/serve.h"),
    ],
)
def test_breach_fails_and_is_named(tmp_path, source, line, header):
    message = check(tmp_path, source, line, 1)
    assert message.startswith(f"{source}:2: ") and f"may not use {header}" in message


@pytest.mark.parametrize("source", ["lib/new/a.c", "lib/analysis/a.c", "lib/view/new/a.c"])
def test_folder_without_a_row_fails(tmp_path, source):
    assert f"{source}: its folder has no row" in check(tmp_path, source, "", 1)


def test_table_cannot_allow_a_cycle(tmp_path):
    rows = "| `lib/a/` | | `lib/b/` |\n| `lib/b/` | | `lib/a/` |\n"
    assert "lib/a/ may use lib/b/, which is not above" in check(tmp_path, "lib/a/a.c", "", 1, rows)
