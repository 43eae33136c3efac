"""Bash completion, as installed."""

import re
import shlex

import pytest

from harness import BUILD, PREFIX, ROOT, run


def offers(folder, line):
    """What a tab at the end of the line offers. Bash splits words at = and : as well."""
    words = re.findall(r"[=:]|[^ =:]+", line) + ([""] if line.endswith(" ") else [])
    script = f"""
        . {BUILD}/share/bash-completion/completions/{words[0]}
        PATH={PREFIX}/bin:$PATH COMP_LINE={shlex.quote(line)} COMP_POINT={len(line)}
        COMP_WORDS=({shlex.join(words)}) COMP_CWORD={len(words) - 1} COMP_WORDBREAKS=' =:'
        $(complete -p {words[0]} | cut -d' ' -f3) {words[0]}
        printf '%s\\n' "${{COMPREPLY[@]}}"
    """
    return sorted(filter(None, run(["bash", "-c", script], folder, False).stdout.splitlines()))


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("memtrace s", ["sweep"]),
        ("memtrace run --un", ["--unpool"]),
        ("memtrace run -o tr", ["train.py"]),
        ("memtrace run -- memtrace-r", ["memtrace-report"]),
        ("memtrace run -- python tr", ["train.py"]),
        ("memtrace sweep --space r", ["resident"]),
        ("memtrace sweep --space torch:cu", ["cuda:0"]),
        ("memtrace sweep --space cuda:0 --ve", ["--verify"]),
        ("memtrace sweep --limit ", []),
        ("memtrace-report ", ["a b.zst", "runs"]),
        ("memtrace-report --json ", ["a b.zst", "runs"]),
        ("memtrace-report --by=li", ["library", "line"]),
        ("memtrace-report --by=", ["function", "library", "line", "op", "range"]),
        ("memtrace-report --figures ", ["runs"]),
        ("memtrace-report --ht", ["--html"]),
        ("memtrace-report --diff a", ["a b.zst"]),
        ("memtrace-report --max-peak r", ["resident="]),
        ("memtrace-report --max-peak torch:cp", ["cpu="]),
        ("memtrace-report --min", ["--min-size"]),
    ],
)
def test_offers(tmp_path, line, expected):
    (tmp_path / "runs").mkdir()
    for name in "a b.zst", "train.py":
        (tmp_path / name).touch()
    assert offers(tmp_path, line) == expected


@pytest.mark.parametrize("subcommand", ["run", "sweep"])
def test_every_option_is_in_the_manuals(tmp_path, subcommand):
    options = offers(tmp_path, f"memtrace {subcommand} --")
    manual = (ROOT / "tools/man/memtrace.1").read_text().replace("\\-", "-")
    page = (ROOT / f"docs/{subcommand}.md").read_text()
    assert "--unpool" in options
    assert [option for option in options if option not in manual or option not in page] == []
