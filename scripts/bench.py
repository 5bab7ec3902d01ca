"""Time tairt and its peers on the same work in the same run. docs/performance.md describes the method."""

import argparse
import importlib
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.config import BenchmarkConfig
from benchmarks.report import describe_hardware

import tairt

SUITES = (
    "rays", "lenses", "queries", "whitted", "paths", "portals", "studio", "figures", "viewer", "scale", "assets",
    "datasets", "annotations", "movies", "breadth",
)  # fmt: skip


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, help="default: the bunny and a knot; a terrain is always added")
    parser.add_argument("--only", default=",".join(SUITES), help=f"comma-separated suites among {', '.join(SUITES)}")
    parser.add_argument("--arch", default="auto", choices=("auto", "cpu", "cuda"))
    parser.add_argument("--course", type=Path, help="a directory of CENG scenes, whose frame times are added")
    parser.add_argument("--glb", type=Path, help="a directory of GLB files for the suite datasets (default: generated)")
    parser.add_argument("--rounds", type=int, default=9, help="repetitions of each timing; the median is reported")
    options = parser.parse_args()
    suites = options.only.split(",")
    if unknown_suites := set(suites) - set(SUITES):
        parser.error(f"--only: unknown suite {min(unknown_suites)!r}")
    try:
        arch = tairt.Renderer(tairt.Scene(), options.arch).arch
        print(describe_hardware(arch))
        with tempfile.TemporaryDirectory() as directory:
            config = BenchmarkConfig(options.models, arch, options.rounds, options.course, Path(directory), options.glb)
            for suite in suites:
                print(f"\n== {suite}", flush=True)
                importlib.import_module(f"benchmarks.{suite}").run_suite(config)
    except tairt.Error as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
