"""The only module that imports and starts Taichi.

Code that uses the device runs inside `Runtime.call`, which selects the thread and applies tairt's compiler settings.
"""

import contextlib
import functools
import importlib
import io
import os
import platform
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from tairt.core import timing
from tairt.core.errors import Error, make_unknown_name_error
from tairt.core.interrupts import defer_interrupt
from tairt.device import process, taichi_patches
from tairt.device.backend import BACKEND_CONFIGS
from tairt.device.buffers import CudaMemoryPool, HostMemory
from tairt.device.cuda_driver import DeviceMemoryError
from tairt.device.kernel_cache import KernelCache

PACKAGE = "gstaichi" if sys.platform == "linux" and platform.machine() == "aarch64" else "taichi"
ARCH_NAMES = ("auto", "cpu", "cuda")

COMPILER_SETTINGS = {
    "fast_math": False,  # it assumes no inf or NaN, and reorders the arithmetic that watertightness depends on
    "make_cpu_multithreading_loop": False,  # one equal range for each thread leaves cores idle
    "real_matrix_scalarize": True,
    "advanced_optimization": False,  # LLVM does the same work, in a fraction of the time
    "cfg_optimization": False,
}
CUDA_COMPILER_SETTINGS = {
    "make_thread_local": False,  # gstaichi on Arm cannot generate the warp-level reductions
}
# `ti.init` allocates a random state for each thread of its largest launch, so these two depend on each other.
MAX_GPU_BLOCK_SIZE = 256
TAICHI_RUNTIME_BYTES = 48 << 20


def _import_taichi() -> Any:
    os.environ.setdefault("TI_SKIP_VERSION_CHECK", "ON")  # the check is a network request
    os.environ.setdefault(f"ENABLE_{PACKAGE.upper()}_HEADER_PRINT", "0")
    os.environ.setdefault("TI_ENABLE_PYBUF", "0")  # it prints a message to standard output
    # Taichi's sources have invalid escape sequences, which Python reports whenever it has no bytecode for them.
    warnings.filterwarnings("ignore", category=SyntaxWarning, module=rf".*\b{PACKAGE}\b")
    try:
        with (
            timing.measure_phase("import"),
            defer_interrupt(),
            taichi_patches.patch_import(),
            warnings.catch_warnings(),
        ):
            warnings.simplefilter("ignore", DeprecationWarning)  # gstaichi uses a deprecated form of pydantic
            return importlib.import_module(PACKAGE)
    except ImportError as cause:
        hint = "; install libx11-6 (Debian, Ubuntu) or libX11 (Fedora)" if "libX11" in str(cause) else ""
        raise Error(f"Taichi cannot be loaded: {str(cause).splitlines()[0]}{hint}") from cause


if TYPE_CHECKING:
    import taichi as ti
else:
    ti = _import_taichi()

impl = ti.lang.impl
taichi_patches.patch_decorators(ti)
_KERNEL_CACHE = KernelCache(PACKAGE)
_COMPILER_PATCHES = taichi_patches.list_compiler_patches(ti, _KERNEL_CACHE.record_compilation)


class _ProcessState:
    """The threads and locks of this process. A forked child has none of its parent's threads, so it gets new ones."""

    def __init__(self) -> None:
        self.call_lock = threading.RLock()
        self.start_lock = threading.Lock()
        self.taichi_thread = process.WorkerThread("tairt-taichi")
        self.has_inherited_program = False


_process_state = _ProcessState()


def _handle_fork() -> None:
    """Prepare a forked child, in which an inherited Taichi program would wait forever for its thread pool."""
    global _process_state
    _process_state = _ProcessState()
    if taichi_patches.get_program(ti) is not None:
        _process_state.has_inherited_program = True
        taichi_patches.leak_program(ti)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_handle_fork)


def _detect_earlier_fork() -> None:
    """Handle a fork after the user's `ti.init` and before this module's import, by its missing thread pool."""
    thread_count = process.count_native_threads()
    if thread_count is not None and thread_count < impl.current_cfg().cpu_max_num_threads:
        _handle_fork()


def _reject_inherited_program() -> None:
    if _process_state.has_inherited_program:
        raise Error("Taichi cannot run in a process forked after it started; use the 'spawn' start method")


@contextlib.contextmanager
def _translate_memory_errors() -> Iterator[None]:
    """Turn a failed allocation on the host, in the memory pool or in Taichi into a one-line Error."""
    try:
        yield
    except MemoryError as cause:
        raise Error("out of memory") from cause
    except DeviceMemoryError as cause:
        raise Error(f"out of memory on the GPU: {cause}") from cause
    except RuntimeError as cause:
        if not any(text in str(cause).lower() for text in ("out_of_memory", "out of memory", "failed to allocate")):
            raise
        raise Error("out of memory on the GPU" if "CUDA" in str(cause) else "out of memory") from cause


@functools.cache
def _get_memory_pool() -> CudaMemoryPool:
    """Return the pool of the process. Its memory does not belong to Taichi, so it remains valid after `ti.init`."""
    return CudaMemoryPool()


class Runtime:
    """Taichi's state from one `ti.init` to the next `ti.init` or `ti.reset`. Get it from `start_runtime`.

    Attributes:
        arch: "cpu" or "cuda".
        backend: the `BackendConfig` that kernels are compiled for.
        memory: allocates every buffer that a kernel takes. Use it only inside `call`.
    """

    def __init__(self, arch: str) -> None:
        self._is_started_by_user = taichi_patches.get_program(ti) is not None
        if not self._is_started_by_user:
            _process_state.taichi_thread.call(_initialize_taichi, arch)
        taichi_arch = impl.current_cfg().arch
        if taichi_arch not in (ti.cpu, ti.cuda):
            raise Error(f"this program called ti.init with arch={taichi_arch.name}, and tairt requires cpu or cuda")
        if self._is_started_by_user:
            _detect_earlier_fork()
        _reject_inherited_program()
        self.arch = "cuda" if taichi_arch == ti.cuda else "cpu"
        self.backend = BACKEND_CONFIGS[self.arch]
        self.memory = _get_memory_pool() if self.arch == "cuda" else HostMemory()
        self._taichi_state = impl.get_runtime()
        self._patches = self._list_patches()
        taichi_patches.patch_shutdown(self._taichi_state, self.memory.make_context_current)

    @property
    def is_alive(self) -> bool:
        """Return False once `ti.init` or `ti.reset` has destroyed this runtime and its fields."""
        return self._taichi_state is impl.get_runtime()

    def call[T](self, function: Callable[..., T], *arguments: Any) -> T:
        """Run `function` on the thread that started Taichi or, if the user's program started it, on this thread."""
        _reject_inherited_program()
        if self._is_started_by_user:
            return self._run_function(function, arguments)
        return _process_state.taichi_thread.call(self._run_function, function, arguments)

    def create_fields_builder(self, size: int) -> Any:
        """Return a `ti.FieldsBuilder` for fields of `size` bytes, after checking that they can be allocated."""
        if self._is_started_by_user and threading.current_thread() is not threading.main_thread():
            raise Error(
                "this program called ti.init, so the first use of a scene this large must be on its main thread"
            )
        self.memory.require_free_memory(size)
        self._taichi_state.materialize()
        return ti.FieldsBuilder()

    def synchronize(self) -> None:
        """Block until all launched kernels have completed. On the CPU, a launch does so itself."""
        if self.arch == "cuda":
            ti.sync()

    def _run_function[T](self, function: Callable[..., T], arguments: tuple[Any, ...]) -> T:
        with _process_state.call_lock:
            if not self.is_alive:
                raise Error("ti.init or ti.reset was called during a call to tairt")
            with _translate_memory_errors(), taichi_patches.apply_patches(self._patches):
                self.memory.make_context_current()
                result = function(*arguments)
                self.memory.trim_pool()
                return result

    def _list_patches(self) -> list[taichi_patches.Patch]:
        """Return the attribute values that apply during `call`. The user's own kernels compile without them."""
        default_types = {"default_fp": ti.f32, "default_ip": ti.i32}
        settings = COMPILER_SETTINGS | (CUDA_COMPILER_SETTINGS if self.arch == "cuda" else {}) | default_types
        return [
            *(taichi_patches.Patch(impl.current_cfg(), *item) for item in settings.items()),
            *(taichi_patches.Patch(self._taichi_state, *item) for item in default_types.items()),
            *_COMPILER_PATCHES,
        ]


@_translate_memory_errors()
def _initialize_taichi(arch: str) -> None:
    ti.set_logging_level(ti.ERROR)  # suppresses the warning about a missing CUDA library
    has_gpu = arch != "cpu" and ti.lang.misc.is_arch_supported(ti.cuda)
    if arch == "cuda" and not has_gpu:
        raise Error("the cuda back end needs an NVIDIA GPU and its driver, and none was found; use cpu")
    # TI_ARCH would override the `arch` argument of `ti.init`.
    with (
        contextlib.redirect_stdout(io.StringIO()),
        process.hide_environment_variable("TI_ARCH"),
        process.preserve_float_environment(),
        timing.measure_phase("import"),
    ):
        if has_gpu:
            _get_memory_pool().require_free_memory(TAICHI_RUNTIME_BYTES)
        try:
            ti.init(
                arch=ti.cuda if has_gpu else ti.cpu,
                enable_fallback=False,
                log_level=ti.ERROR,
                max_block_dim=MAX_GPU_BLOCK_SIZE,
                offline_cache_file_path=str(_KERNEL_CACHE.prepare_directory()),
                cpu_max_num_threads=process.count_cpus(),
            )
        except RuntimeError:
            ti.reset()  # otherwise the next attempt would treat the incomplete program as the user's
            raise
    process.register_exit_handler(_shut_down_taichi)


def _shut_down_taichi() -> None:
    """Write the kernel cache, which Taichi leaves to the garbage collector, after any call that Ctrl-C abandoned.

    Such a call ends at its next launch or, if it is translating a kernel, at the next function.
    """
    taichi_patches.cancellation.set()
    _process_state.taichi_thread.call(lambda: None)
    taichi_patches.cancellation.clear()  # a later exit handler may render
    with _process_state.call_lock:
        ti.reset()


_runtime: Runtime | None = None


def start_runtime(arch: str = "auto") -> Runtime:
    """Return the runtime of the process. Start Taichi on `arch` unless tairt or the user's program already has."""
    global _runtime
    if arch not in ARCH_NAMES:
        raise make_unknown_name_error("arch", arch, ARCH_NAMES)
    with _process_state.start_lock:
        if _runtime is None or not _runtime.is_alive:
            _runtime = Runtime(_runtime.arch if _runtime and arch == "auto" else arch)
    if arch not in ("auto", _runtime.arch):
        raise Error(f"arch: {arch!r} is unavailable, because this process already runs Taichi on {_runtime.arch}")
    return _runtime
