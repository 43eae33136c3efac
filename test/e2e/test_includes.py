"""The check of `make lint` that each folder includes only what the architecture allows."""

import sys

import pytest

from harness import ROOT, run

pytestmark = pytest.mark.unsanitized

HEADERS = "lib/base/map.h", "lib/collect/recover.h", "lib/collect/serve.h", "lib/view/text.h"


def check(folder, source, line, status, rows=""):
    """Check a tree that has the project's table, a few empty headers and this line."""
    table = (ROOT / "docs/architecture.md").read_text() + rows
    files = dict.fromkeys(HEADERS, "") | {source: f"\n{line}\n", "docs/architecture.md": table}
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
        ("lib/analysis/steps/a.c", '#include "view/text.h"', "lib/view/text.h"),
        ("lib/base/a.h", "#  include <view/text.h>", "lib/view/text.h"),
        ("preload/a.S", '#include "../lib/view/text.h"', "lib/view/text.h"),
        ("lib/run/a.c", '#include "collect/serve.h"', "lib/collect/serve.h"),
    ],
)
def test_breach_fails_and_is_named(tmp_path, source, line, header):
    message = check(tmp_path, source, line, 1)
    assert message.startswith(f"{source}:2: ") and f"may not use {header}" in message


def test_folder_without_a_row_fails(tmp_path):
    assert "lib/new/a.c: its folder has no row" in check(tmp_path, "lib/new/a.c", "", 1)


def test_table_cannot_allow_a_cycle(tmp_path):
    rows = "| `lib/a/` | | `lib/b/` |\n| `lib/b/` | | `lib/a/` |\n"
    assert "lib/a/ may use lib/b/, which is not above" in check(tmp_path, "lib/a/a.c", "", 1, rows)
