"""The viewer in headless Chromium on the same machine: the frame rate of a drag, and the CPU time at rest."""

import contextlib
import importlib.util
import io
import math
import shutil
import time
from typing import TYPE_CHECKING

import tairt
from benchmarks.config import BenchmarkConfig
from benchmarks.inputs import ASSETS
from benchmarks.report import print_absent, print_result

if TYPE_CHECKING:
    from playwright.sync_api import Page

CHROMIUM_ARGUMENTS = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update "
    "--disable-sync"
).split()
TIMEOUT_MILLISECONDS = 300_000
ADAPTATION_SECONDS = 1
DRAG_SECONDS = 5
REST_SECONDS = 3
COUNT_FRAMES_SCRIPT = """
    window.frameCount = 0;
    new MutationObserver(() => frameCount++).observe(image, { attributeFilter: ["data-frame-index"] });
"""


def _move_pointer(page: "Page", seconds: float) -> None:
    """Move the pointer on a circle. Chromium accepts one move for each frame of its display."""
    end_time = time.perf_counter() + seconds
    while (now := time.perf_counter()) < end_time:
        page.mouse.move(470 + 150 * math.cos(2 * now), 400 + 40 * math.sin(2 * now))


def _wait_for_convergence(page: "Page") -> None:
    page.wait_for_selector("#status[data-phase=converged]", timeout=TIMEOUT_MILLISECONDS)


def _measure_page(page: "Page") -> None:
    _wait_for_convergence(page)
    page.mouse.move(470, 400)
    page.mouse.down()
    _move_pointer(page, ADAPTATION_SECONDS)
    page.evaluate(COUNT_FRAMES_SCRIPT)
    start_time = time.perf_counter()
    _move_pointer(page, DRAG_SECONDS)
    frame_count, width, height = page.evaluate("[frameCount, image.width, image.height]")
    end_time = time.perf_counter()
    page.mouse.up()
    measurement = f"{frame_count / (end_time - start_time):.1f} frames/s at {width} x {height}"
    print_result("dragging the bunny", measurement, "15 frames/s")

    _wait_for_convergence(page)
    print_result("from the end of a drag to the final image", f"{time.perf_counter() - end_time:.1f} s")
    start_seconds = time.process_time()
    time.sleep(REST_SECONDS)
    print_result("server's CPU use at rest", f"{(time.process_time() - start_seconds) / REST_SECONDS:.1%}", "0%")


def run_suite(config: BenchmarkConfig) -> None:
    chromium_path = shutil.which("chromium")
    if chromium_path is None or importlib.util.find_spec("playwright") is None:
        print_absent("Chromium with Playwright")
        return
    from playwright.sync_api import sync_playwright

    with contextlib.redirect_stdout(io.StringIO()):  # The URL is not part of the report.
        viewer = tairt.show_scene(ASSETS / "bunny.ply", arch=config.arch)
    with viewer, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium_path, args=CHROMIUM_ARGUMENTS)
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        page.goto(viewer.url)
        _measure_page(page)
