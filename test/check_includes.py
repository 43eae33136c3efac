"""Checks each #include against the table of folders in docs/internals/architecture.md."""

import argparse
import os
import re
import sys
from pathlib import Path

CHECKED = "include", "preload", "lib", "tools"
SEARCHED = "include", "lib"  # the Makefile's -I
TABLE = "docs/internals/architecture.md"
ROW = re.compile(r"^\| `([\w/]+/)` \|[^|]*\|([^|]*)\|$", re.M)
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)')
FOR_ALL = "lib/base/"


def read_table(root):
    """What each folder may include: folders and single headers, by their paths from the root."""
    rows = ROW.findall((root / TABLE).read_text())
    return {folder: re.findall(r"`([^`]+)`", uses) for folder, uses in rows}


def row_of(table, path):
    """The innermost folder of the table that holds the path, or None."""
    return max((folder for folder in table if path.startswith(folder)), key=len, default=None)


def table_faults(table):
    """A folder may use only those above it, so the table cannot allow a cycle."""
    folders = list(table)
    for place, (folder, uses) in enumerate(table.items()):
        for used in uses:
            meant = {row for row in folders if row.startswith(used)} or {row_of(table, used)}
            if not meant <= set(folders[:place]):
                yield f"{TABLE}: {folder} may use {used}, which is not above it"


def resolve(root, source, name):
    """The included file's path from the root, or None for one of the system's."""
    for folder in source.parent, *(root / searched for searched in SEARCHED):
        if (folder / name).is_file():
            return os.path.relpath(folder / name, root)
    return None


def source_faults(root, table, source):
    path = os.path.relpath(source, root)
    folder = row_of(table, path)
    if not folder:
        yield f"{path}: its folder has no row in {TABLE}"
        return
    allowed = FOR_ALL, *table[folder]
    for number, line in enumerate(source.read_text().splitlines(), 1):
        found = INCLUDE.match(line)
        header = found and resolve(root, source, found[1])
        if header and row_of(table, header) != folder and not header.startswith(allowed):
            yield f"{path}:{number}: {folder} may not use {header} (see {TABLE})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="the checkout")
    root = parser.parse_args().root

    table = read_table(root)
    faults = list(table_faults(table))
    for top in CHECKED:
        for source in sorted((root / top).rglob("*.[chS]")):
            faults += source_faults(root, table, source)
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
