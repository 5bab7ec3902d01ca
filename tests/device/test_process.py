"""Programs that fork, outlive their main thread, are interrupted, or depend on the floating-point environment."""

import textwrap

import pytest

from tests.support.helpers import ARCH, run_python

PRELUDE = f"""
import os, signal, sys, threading, time

ARCH = {ARCH!r}

def cast_ray():
    import tairt
    scene = tairt.Scene()
    scene.add(tairt.Sphere())
    try:
        print(round(float(tairt.Renderer(scene, ARCH).intersect((0, 0, 5), (0, 0, -1)).t), 3), flush=True)
    except tairt.Error as error:
        print(error, flush=True)

def run_in_forked_child(function):
    child_id = os.fork()
    if child_id == 0:
        signal.alarm(100)
        function()
        sys.exit(0)
    assert os.waitpid(child_id, 0)[1] == 0

def call_ti_init():
    try:
        import gstaichi as ti
    except ImportError:
        import taichi as ti
    ti.init(arch=getattr(ti, ARCH), offline_cache=False)
"""
FORK_ERROR = "Taichi cannot run in a process forked after it started; use the 'spawn' start method"


def run_program(source, **options):
    """Assert that `source` exits cleanly, and return its output lines except Taichi's own."""
    process = run_python("-W", "ignore:This process", "-c", PRELUDE + textwrap.dedent(source), **options)
    assert (process.returncode, process.stderr) == (0, "")
    return [line for line in process.stdout.splitlines() if not line.startswith("[")]


@pytest.mark.parametrize("setup", ["call_ti_init()", "import tairt.device.runtime; call_ti_init()", "cast_ray()"])
def test_child_forked_after_taichi_started_raises_error_and_exits(setup):
    assert run_program(f"{setup}\nrun_in_forked_child(cast_ray)")[-1] == FORK_ERROR


def test_child_forked_before_taichi_started_can_cast_rays():
    assert run_program("import tairt.device.runtime\nrun_in_forked_child(cast_ray)\ncast_ray()") == ["4.0", "4.0"]


def test_exit_of_forked_child_does_not_affect_parent():
    assert run_program("cast_ray()\nrun_in_forked_child(lambda: None)\ncast_ray()") == ["4.0", "4.0"]


@pytest.mark.parametrize("setup", ["cast_ray()", "pass"])
def test_thread_can_cast_rays_after_main_thread_ends(setup):
    source = f"{setup}\nthreading.Thread(target=lambda: threading.main_thread().join() or cast_ray()).start()"
    assert run_program(source)[-1] == "4.0"


def test_sigint_interrupts_call_and_exit_waits_for_it():
    source = """
        from tairt.device.runtime import start_runtime

        signal.signal(signal.SIGINT, signal.default_int_handler)
        was_interrupted = threading.Event()

        def interrupt_caller():
            time.sleep(0.2)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            was_interrupted.wait(60)
            time.sleep(0.2)
            print("completed")

        try:
            start_runtime(ARCH).call(interrupt_caller)
        except KeyboardInterrupt:
            print("interrupted")
            was_interrupted.set()
    """
    assert run_program(source) == ["interrupted", "completed"]


def test_exit_ends_an_interrupted_call_at_its_next_launch():
    source = """
        from tairt.device.runtime import start_runtime

        signal.signal(signal.SIGINT, signal.default_int_handler)
        cast_ray()

        def launch_forever():
            time.sleep(0.2)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            while True:
                cast_ray()

        try:
            start_runtime(ARCH).call(launch_forever)
        except KeyboardInterrupt:
            print("interrupted")
    """
    assert "interrupted" in "".join(run_program(source))  # the lines of the two threads may interleave


def test_nested_call_returns_its_result():
    source = """
        from tairt.device.runtime import start_runtime
        runtime = start_runtime(ARCH)
        print(runtime.call(runtime.call, max, 1, 2))
    """
    assert run_program(source, timeout=100) == ["2"]


def test_rendering_an_emitter_emits_no_warning_and_preserves_subnormals():
    source = """
        import warnings
        import tairt
        from tairt.device.runtime import start_runtime

        def divide_smallest_normal():
            return sys.float_info.min / 2 > 0

        warnings.simplefilter("error", UserWarning)
        scene = tairt.Scene()
        scene.add(tairt.Sphere(), tairt.Material(emission=1))
        camera = tairt.Camera.look_at((0, 0, 5), (0, 0, 0), size=(8, 8))
        tairt.Renderer(scene, ARCH).render(camera, integrator="path", samples=1)
        print(divide_smallest_normal(), start_runtime().call(divide_smallest_normal))
    """
    assert run_program(source) == ["True True"]


def test_importing_taichi_succeeds_with_warnings_as_errors():
    process = run_python("-W", "error", "-c", "import tairt.device.runtime")
    assert (process.returncode, process.stderr) == (0, "")
