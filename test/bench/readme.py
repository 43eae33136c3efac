"""Makes the README's picture and summary anew, from a real run of loader.py --leak."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SUMMARY = re.compile(r"(?<=```text\n).*?(?=```)", re.DOTALL)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=lambda path: Path(path).resolve(), required=True)
    tools = parser.parse_args().build / "bin"
    python = Path(sys.executable)
    search = f"{python.parent}:{os.environ['PATH']}"
    env = os.environ | {"PATH": search, "LC_ALL": "C.UTF-8", "COLUMNS": "100"}

    with tempfile.TemporaryDirectory() as folder:

        def run(*command):
            options = {"cwd": folder, "env": env, "stdout": subprocess.PIPE, "text": True}
            return subprocess.run(command, check=True, **options).stdout

        shutil.copy(ROOT / "test/workloads/loader.py", folder)
        run(tools / "memtrace", "run", "--", python.name, "loader.py", "--leak")
        summary = run(tools / "memtrace-report", "trace.zst")
        figures = ["--figures", ".", "--format", "png", "--space", "torch:cpu"]
        first = re.search(r"pid (\d+)", summary)[1]
        run(tools / "memtrace-report", *figures, "--pid", first, "trace.zst")
        (picture,) = Path(folder).glob("*_timeline.png")
        shutil.copy(picture, ROOT / "docs/timeline.png")

    readme = ROOT / "README.md"
    readme.write_text(SUMMARY.sub(lambda _: summary, readme.read_text(), count=1))


if __name__ == "__main__":
    main()
