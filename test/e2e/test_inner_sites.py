"""The lines of libraries beneath the user's line, and generated code."""

import base64
import hashlib
import re
import sys

import pytest

from frameworks import installed_python
from harness import report, run, run_report
from views import summary

pytestmark = pytest.mark.tools

FILES = {
    "site-packages/torch/ops.py": "def empty(mib): return bytearray(mib << 20)\n",
    "site-packages/coach/loss.py": """from torch.ops import empty
def loss():
    return empty(24)
""",
    "site-packages/coach/loop.py": """import copy, ctypes
from coach.loss import loss
from torch.ops import empty
def fit(callback):
    state = copy.copy(empty(16))
    return state, loss(), callback()
def leak(kept=[]):
    for _ in range(30):
        ctypes.CDLL(None).memtrace_step_begin(None)
        kept.append(empty(1))
def fail():
    try: empty(1 << 40)
    except MemoryError: raise SystemExit(0)
""",
}
START = """import sys; sys.path.insert(0, "site-packages")
from coach import loop
from torch.ops import empty
"""


def record(folder, script, files=FILES):
    for path, text in {**files, "train.py": script}.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    run([sys.executable, "-S", "train.py"], folder)
    return report(folder)["processes"][0]


def place(site):
    return f"{site['file'].split('/')[-1]}:{site['line']}"


def mib_by_place(sites):
    return [(place(site), mib) for site in sites if (mib := site["at_peak_bytes"] >> 20)]


def test_a_line_that_holds_most_of_the_peak_is_split_into_the_librarys_lines(tmp_path):
    script = START + "def callback(): return empty(8)\nkept = loop.fit(callback)\n"
    sites = record(tmp_path, script)["spaces"]["host"]["sites"]
    assert mib_by_place(sites) == [("train.py:5", 40), ("train.py:4", 8)]
    # Neither torch's lines nor the standard library's count, nor those that called the user's code.
    assert mib_by_place(sites[0]["inner"]) == [("loss.py:3", 24), ("loop.py:5", 16)]
    assert sites[1]["inner"] == []

    rows = (
        r"train.py:5 +kept = loop.fit\(callback\)\n"
        r" +~?24.0 MiB .*  in loss.py:3 +return empty\(24\)\n"
        r" +~?16.0 MiB .*  in loop.py:5 +state = copy.copy"
    )
    assert re.search(rows, summary(tmp_path))
    table = run_report(tmp_path, "--by", "line", "--space", "host", "trace.zst").stdout
    assert re.search(rows, table)
    assert "Rows that begin with 'in' are lines of libraries" in table


def test_a_smaller_line_has_its_inner_sites_only_in_the_json(tmp_path):
    script = START + "kept = loop.fit(list)\nmore = empty(39)\nrest = empty(38)\n"
    sites = record(tmp_path, script)["spaces"]["host"]["sites"]
    assert mib_by_place(sites[0]["inner"]) == [("loss.py:3", 24), ("loop.py:5", 16)]
    assert "loss.py" not in summary(tmp_path)
    assert "loss.py" not in run_report(tmp_path, "--by", "line", "trace.zst").stdout


@pytest.mark.parametrize(
    ("function", "kind", "line", "source"),
    [
        ("leak", "growth", 10, "kept.append(empty(1))"),
        ("fail", "failed_allocation", 12, "try: empty(1 << 40)"),
    ],
)
def test_a_finding_names_the_librarys_line_and_the_users(tmp_path, function, kind, line, source):
    (finding,) = record(tmp_path, f"{START}loop.{function}()\n")["findings"]
    assert finding["kind"] == kind
    assert place(finding["site"]) == "train.py:4"
    assert place(finding["site"]["inner_site"]) == f"loop.py:{line}"
    assert f" at loop.py:{line} in {function}, called from train.py:4 in " in finding["text"]
    assert re.search(
        rf" at loop.py:{line}   {re.escape(source)}\n +called from train.py:4   loop.{function}",
        summary(tmp_path),
    )


def test_generated_code_is_known_by_its_name_and_not_by_its_folder(tmp_path):
    code = "def call(mib): return bytearray(mib << 20)\n"
    key = "c" + base64.b32encode(hashlib.sha256(code.encode()).digest())[:51].decode().lower()
    script = f"""import sys; sys.path[:0] = ["cache/{key[1:3]}", "torchinductor_trials"]
import {key} as generated, mine
kept = generated.call(9), mine.call(5)
"""
    files = {f"cache/{key[1:3]}/{key}.py": code, "torchinductor_trials/mine.py": code}
    sites = record(tmp_path, script, files)["spaces"]["host"]["sites"]
    assert mib_by_place(sites) == [("train.py:3", 9), ("mine.py:1", 5)]
    assert sites[0]["inner"] == []


@pytest.mark.full
def test_code_from_inductors_own_cache_is_not_the_users(tmp_path):
    (tmp_path / "train.py").write_text("""from torch._inductor.codecache import PyCodeCache
module = PyCodeCache.load("import torch\\ndef call(): return torch.empty(1 << 20)")
kept = module.call()
print(module.__file__)
""")
    cache = tmp_path / "cache"
    variables = {"TORCHINDUCTOR_CACHE_DIR": cache, "OMP_NUM_THREADS": 1}
    result = run([installed_python("torch"), "train.py"], tmp_path, env=variables)
    assert result.stdout.startswith(f"{cache}/")
    sites = report(tmp_path)["processes"][0]["spaces"]["torch:cpu"]["sites"]
    assert mib_by_place(sites) == [("train.py:3", 4)]
