"""Checks the shapes in a trace against what the script's own tensors say."""

from frameworks import SCRIPTS
from labels import Labels

MAKE_SHAPES = SCRIPTS / "make_shapes.py"


def assert_has_the_scripts_shapes(folder, space, theirs):
    labels = Labels(folder / "trace.zst")
    rows = labels.at_peak(space)
    found = [[row["shape"], row["dtype"]] for row in rows if row["dtype"]]

    assert len(theirs["tensors"]) > 20
    assert sorted(found) == sorted(theirs["tensors"].values())
    assert sorted(row["bytes"] for row in rows if not row["dtype"]) == theirs["shapeless"]
    assert [[row["shape"], row["dtype"]] for row in labels.failures] == theirs["failures"]


def assert_peak_has_shapes(folder, space, process=1):
    rows = Labels(folder / "trace.zst", process, only_peaks=True).at_peak(space)
    shaped = [row for row in rows if row["shape"] is not None]

    assert sum(row["bytes"] for row in shaped) >= 0.98 * sum(row["bytes"] for row in rows)
