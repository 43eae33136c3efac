"""The fuzz targets run on their seeds, and on every input that once made one fail."""

import pytest

import fuzzing
from harness import PREFIX, run


@pytest.mark.parametrize("target", ["trace", "spool"])
def test_seeds_and_findings_pass(tmp_path, target):
    inputs = [*fuzzing.write_seeds(target, tmp_path), *fuzzing.FINDINGS.glob(f"{target}-*")]
    result = run([PREFIX / f"fuzz/{target}-replay", *inputs], tmp_path, traced=False)

    assert int(result.stdout) == len(inputs) >= 10
