"""Runs the commands that the README and the manual show, and pastes in their output.

In a block marked `console`, the lines that start with "$ " are commands and the rest is output.
Each page runs in its own copy of examples/. A block shows the output of its last command, and
"..." for that of the others. A comment on the line before the block can hold these settings:

    <!-- manual: match='^!' lines=8 status=3 -->

    match=REGEX    show only the paragraphs that have a line which matches
    from=REGEX     show only from the first line that matches
    lines=N        show only the first N lines
    status=N       the last command must exit with N, and not with 0
    picture=GLOB   copy the file that matches to docs/timeline.png
    gpu=BYTES      run over the stand-in driver, with a simulated GPU of this size
    python=NAME    run with that environment of tools/setup/frameworks, which may download models
"""

import argparse
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BLOCK = re.compile(r"^(?:<!-- manual: ([^\n]*) -->\n)?```console\n(.*?)^```$", re.M | re.S)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)", re.M)
SETTINGS = {"match", "from", "lines", "status", "picture", "gpu", "python"}
OMITTED = "..."
# The variables that tell a download where to go and what to trust.
DOWNLOAD = re.compile(r"^(HOME$|HF_|SSL_CERT_)|_(CA_BUNDLE|PROXY)$", re.I)


class PageError(Exception):
    """A block whose output cannot be pasted."""


def environment(build: Path, gpu_bytes: str | None, python: Path | None) -> dict[str, str]:
    programs = [str(build / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]]
    libraries = [str(build / "lib")]
    variables = {"LC_ALL": "C.UTF-8", "COLUMNS": "100", "OMP_NUM_THREADS": "1"}
    variables["PYTHONPATH"] = str(build / "share/memtrace/python")
    # Debian's torchrun cannot parse its own defaults for these two options.
    variables |= {"PET_REDIRECTS": "1", "PET_TEE": "1", "GLOO_SOCKET_IFNAME": "lo"}
    if python:
        if not (python / "bin/python3").exists():
            raise PageError(f"{python} is missing: run `make setup test-full`")
        programs.insert(1, str(python / "bin"))
        variables |= {name: value for name, value in os.environ.items() if DOWNLOAD.search(name)}
    if gpu_bytes:
        programs.append(str(build / "test/gpu"))
        libraries += [str(build / "test/gpu/lib"), str(build / "test/gpu/driver")]
        variables["STANDIN_CAPACITY"] = gpu_bytes
    return variables | {"PATH": ":".join(programs), "LD_LIBRARY_PATH": ":".join(libraries)}


def run(command: str, folder: Path, variables: dict[str, str], status: int) -> str:
    result = subprocess.run(
        ["bash", "-o", "pipefail", "-c", command],
        cwd=folder,
        env=variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    if result.returncode != status:
        raise PageError(f"`{command}` exited with {result.returncode}:\n{result.stdout}")
    return result.stdout.strip("\n")


def excerpt(output: str, settings: dict[str, str]) -> list[str]:
    lines = output.splitlines()
    if pattern := settings.get("match"):
        paragraphs = [part for part in output.split("\n\n") if re.search(pattern, part, re.M)]
        if not paragraphs:
            raise PageError(f"nothing matches {pattern!r} in:\n{output}")
        shown = "\n\n".join(paragraphs)
        before = [] if output.startswith(paragraphs[0]) else [OMITTED]
        after = [] if output.endswith(paragraphs[-1]) else [OMITTED]
        lines = before + shown.splitlines() + after
    if pattern := settings.get("from"):
        start = next((i for i, line in enumerate(lines) if re.search(pattern, line)), None)
        if start is None:
            raise PageError(f"no line matches {pattern!r} in:\n{output}")
        lines = [OMITTED, *lines[start:]] if start else lines
    most = int(settings.get("lines", len(lines)))
    return lines if len(lines) <= most else [*lines[:most], OMITTED]


def refresh_block(block: re.Match[str], folder: Path, build: Path, cache: Path) -> str:
    settings = dict(word.split("=", 1) for word in shlex.split(block[1] or ""))
    if unknown := settings.keys() - SETTINGS:
        raise PageError(f"unknown settings: {', '.join(sorted(unknown))}")
    python = cache / settings["python"] if "python" in settings else None
    variables = environment(build, settings.get("gpu"), python)
    *earlier, last = COMMAND.findall(block[2])
    lines = []
    for command in earlier:
        lines.append(f"$ {command}")
        if run(command, folder, variables, 0):
            lines.append(OMITTED)
    shown = excerpt(run(last, folder, variables, int(settings.get("status", 0))), settings)

    text = "\n".join(shown)
    for private in (str(folder), str(ROOT), str(build), str(cache), socket.gethostname()):
        if re.search(rf"(?<!\w){re.escape(private)}(?!\w)", text):
            raise PageError(f"the output of `{last}` would put {private} in the manual")
    if pattern := settings.get("picture"):
        (picture,) = folder.glob(pattern)
        shutil.copy(picture, ROOT / "docs/timeline.png")
    body = "".join(f"{line.rstrip()}\n" for line in [*lines, f"$ {last}", *shown])
    return block.string[block.start() : block.start(2)] + body + "```"


def refresh_page(page: Path, build: Path, cache: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(shutil.copytree(ROOT / "examples", Path(scratch) / "examples"))
        text = BLOCK.sub(lambda block: refresh_block(block, folder, build, cache), page.read_text())
    page.write_text(text)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--build", type=lambda path: Path(path).resolve(), required=True)
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache/memtrace")
    parser.add_argument("pages", nargs="*", type=Path, help="by default, all the users' pages")
    args = parser.parse_args()
    status = 0
    for page in args.pages or [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        try:
            refresh_page(page, args.build, args.cache)
        except PageError as error:
            print(f"{page.name} is unchanged, because {error}", file=sys.stderr)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
