"""The `tairt` command."""

from tairt.cli.commands import main, run_program

__all__ = ["main", "run_program"]
