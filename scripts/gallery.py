"""Make the pictures of docs/gallery.md, by running the examples on that page."""

import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def main() -> None:
    """Run each example, and copy the files that the page shows into docs/pictures."""
    page = (DOCS / "gallery.md").read_text()
    with tempfile.TemporaryDirectory() as folder:
        for language, code in re.findall(r"^```(\w+)\n(.*?)^```", page, re.DOTALL | re.MULTILINE):
            is_python = language == "python"
            arguments = ["-c", code] if is_python else ["-m", "visualizer", *shlex.split(code)[1:]]
            subprocess.run([sys.executable, *arguments], cwd=folder, check=True)
        for name in re.findall(r"pictures/([\w.]+)", page):
            (made,) = Path(folder).rglob(name)
            shutil.copy(made, DOCS / "pictures" / name)


if __name__ == "__main__":
    main()
