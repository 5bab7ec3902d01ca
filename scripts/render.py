"""Run `tairt render` from a checkout, without installing the package."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tairt.cli import run_program

if __name__ == "__main__":
    sys.exit(run_program(["render", *sys.argv[1:]]))
