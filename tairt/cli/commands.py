"""The entry point of the `tairt` command, and its subcommands."""

import atexit
import contextlib
import functools
import gc
import json
import sys
import time
import warnings
from argparse import Namespace
from collections.abc import Sequence

import tairt
from tairt.cli.arguments import create_parser
from tairt.cli.messages import format_phase_times, format_summary, print_message
from tairt.cli.progress import ProgressBar
from tairt.core import timing

EXIT_FAILURE = 1
EXIT_INTERRUPTED = 130  # 128 + SIGINT
UNUSED_PACKAGES = ("scipy", "networkx")  # trimesh imports them if they are installed, which takes 0.3 s


def run_program(arguments: Sequence[str] | None = None) -> int:
    """Call `main` in a process that runs nothing else."""
    for name in UNUSED_PACKAGES:
        sys.modules.setdefault(name, None)  # type: ignore[arg-type]  # None makes the import fail
    return main(arguments)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command with `arguments`, by default those of the process, and return the exit status."""
    atexit.register(gc.freeze)  # skips the interpreter's slow final garbage collection
    namespace = create_parser().parse_args(arguments)
    commands = {"render": _run_render, "view": _run_view, "info": _run_info, "convert": _run_convert}
    run_command = commands[namespace.command]
    del namespace.command
    with warnings.catch_warnings():
        warnings.simplefilter("always", tairt.Notice)
        warnings.showwarning = lambda message, *_, **__: print_message(message)
        try:
            return run_command(namespace)
        except tairt.Error as error:
            print_message(error)
            return EXIT_FAILURE
        except MemoryError:
            print_message("out of memory")
            return EXIT_FAILURE
        except KeyboardInterrupt:
            print_message("interrupted")
            return EXIT_INTERRUPTED


def _run_info(namespace: Namespace) -> int:
    statistics = tairt.info(namespace.model, asset_root=namespace.asset_root)
    if namespace.json:
        print(json.dumps(statistics))
        return 0
    lower, upper = (" ".join(f"{coordinate:.6g}" for coordinate in corner) for corner in statistics["bounds"])
    texts = {
        "area": f"{statistics['area']:.6g}",
        "bounds": f"{lower}  to  {upper}",
        "closed": "yes" if statistics["closed"] else "no",
    }
    for key, value in statistics.items():
        print(f"{key.replace('_', ' '):18}{texts.get(key) or _format_statistic(value)}")
    return 0


def _format_statistic(value: object) -> str:
    """Format a count, a list of names, or durations in seconds by name."""
    if isinstance(value, dict):
        return ", ".join(f"{name} ({seconds:.3g} s)" for name, seconds in value.items())
    return ", ".join(value) if isinstance(value, list) else f"{value:,}"


def _run_convert(namespace: Namespace) -> int:
    paths = tairt.convert(
        namespace.model,
        namespace.out,
        center=namespace.center,
        unit=namespace.unit,
        up=namespace.up,
        weld=namespace.weld,
        normals=namespace.normals,
        asset_root=namespace.asset_root,
    )
    print(*paths, sep="\n")
    return 0


def _run_view(namespace: Namespace) -> int:
    from tairt.cli.view import run_viewer  # it imports NumPy, which --help does not need

    return run_viewer(namespace)


def _run_render(namespace: Namespace) -> int:
    from tairt.cli.render import run_selected_job  # these import NumPy, which --help does not need
    from tairt.cli.render_arguments import RenderArguments

    start_time = time.perf_counter()
    arguments = RenderArguments.from_namespace(namespace)
    print_once = functools.cache(lambda: print_message("compiling kernels, which later runs load from the cache"))
    timing.first_compile_listeners[:] = [print_once]
    with contextlib.ExitStack() as stack:
        progress_bar = stack.enter_context(ProgressBar())
        client = None
        if arguments.scheduler is not None:
            client = stack.enter_context(tairt.connect(arguments.scheduler))
        elif arguments.workers is not None:
            client = stack.enter_context(tairt.local_cluster(arguments.workers))
        report, scene = run_selected_job(arguments, client, progress_bar)
    elapsed_seconds = time.perf_counter() - start_time

    if arguments.stats:
        print(format_phase_times(), file=sys.stderr)
    if report.interrupted:
        print_message(f"interrupted; the image has {report.interrupted} samples per pixel")
    print(format_summary(report, scene, elapsed_seconds))
    if report.interrupted:
        return EXIT_INTERRUPTED
    return EXIT_FAILURE if report.failures else 0
