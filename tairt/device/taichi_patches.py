"""Every replacement of Taichi's internals. They are the reason that both Taichi packages are pinned to one version.

Taichi translates each kernel from Python in every process, even if the kernel is cached. A start-up gain is the
fraction of process CPU time that a patch saves in `tairt render assets/bunny.ply --size 64x64 --integrator whitted`
with a warm cache, measured with gstaichi 3.3.0 on Arm. A patch for speed must gain at least 5 %.

    patch                       reason
    _format_source_position     start-up gain of 27 %
    _create_vector_algebra      start-up gain of 12 %; it also determines the floating-point results
    _list_parsing_patches       start-up gain of 9 %
    patch_decorators            start-up gain of 5 %
    _wrap_transform_tree        taichi 1.7.4 rejects a kernel that is annotated `-> None`; and both packages emit the
                                branches of a `ti.func` into the kernel even if a `ti.real_func` calls it, and crash
    _wrap_materialize           Taichi neither reports a compilation nor separates its time from the first launch
    patch_shutdown              `ti.reset` aborts without a CUDA context, and a launch after it crashes gstaichi
    patch_import                gstaichi imports PyTorch if it is installed, which takes a second or more
    leak_program                a forked child hangs at exit
"""

import ast
import contextlib
import ctypes
import functools
import importlib
import inspect
import linecache
import operator
import sys
import textwrap
import threading
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from tairt.core import timing

# While it is set, a launch or a translation raises KeyboardInterrupt. Taichi must be reset after that.
cancellation = threading.Event()


class Patch(NamedTuple):
    """A temporary value for the attribute `name` of `target`."""

    target: object
    name: str
    value: object


@contextlib.contextmanager
def apply_patches(patches: list[Patch]) -> Iterator[None]:
    """Apply `patches` for the duration of the block."""
    originals = [getattr(target, name) for target, name, _ in patches]
    for target, name, value in patches:
        setattr(target, name, value)
    try:
        yield
    finally:
        for (target, name, _), original in zip(patches, originals, strict=True):
            setattr(target, name, original)


@contextlib.contextmanager
def patch_import() -> Iterator[None]:
    """Speed up the import of Taichi on this thread. Other threads are not affected.

    A first import of PyTorch fails, as if it were not installed. `inspect.getmodule` does not search every loaded
    module, which it would do for each of Taichi's own decorated functions.
    """
    thread = threading.current_thread()
    get_module = inspect.getmodule

    def find_spec(name: str, *_: object) -> None:
        if name == "torch" and threading.current_thread() is thread:
            raise ModuleNotFoundError(name)

    def get_module_without_search(value: object, *arguments: Any) -> Any:
        is_skipped = threading.current_thread() is thread and (inspect.isframe(value) or inspect.iscode(value))
        return None if is_skipped else get_module(value, *arguments)

    finder: Any = SimpleNamespace(find_spec=find_spec)
    sys.meta_path.insert(0, finder)
    try:
        with apply_patches([Patch(inspect, "getmodule", get_module_without_search)]):
            yield
    finally:
        sys.meta_path.remove(finder)


def list_compiler_patches(ti: Any, on_compile: Callable[[str], None]) -> list[Patch]:
    """Return the patches that apply while tairt's kernels compile.

    on_compile: is called before each compilation, with a description of the kernel that is the same in every process.
    """
    kernel_impl = ti.lang.kernel_impl
    matrix_ops = importlib.import_module(".lang.matrix_ops", ti.__name__)
    return [
        Patch(ti.lang.ast.ASTTransformerContext, "get_pos_info", _format_source_position),
        Patch(kernel_impl, "transform_tree", _wrap_transform_tree(ti, kernel_impl.transform_tree)),
        Patch(kernel_impl.Kernel, "materialize", _wrap_materialize(ti, on_compile)),
        *_list_parsing_patches(kernel_impl),
        *(Patch(matrix_ops, name, function) for name, function in _create_vector_algebra(ti).items()),
    ]


def _list_parsing_patches(kernel_impl: Any) -> list[Patch]:
    """Return the patches that reduce the step from a function to its syntax tree to `ast.parse`.

    At each call of a `ti.func`, Taichi locates and tokenizes its source and wraps each line, and gstaichi rewrites the
    tree for dataclass arguments, which no kernel of tairt has.
    """
    line_formatter = SimpleNamespace(fill=lambda line, **_: line.rstrip(), dedent=textwrap.dedent)
    patches = [Patch(kernel_impl, "textwrap", line_formatter)]
    for name in ("getsourcefile", "getsourcelines", "get_source_info_and_src"):
        if hasattr(kernel_impl, name):
            patches.append(Patch(kernel_impl, name, functools.cache(getattr(kernel_impl, name))))
    if hasattr(kernel_impl, "_kernel_impl_dataclass"):
        dataclass_support = kernel_impl._kernel_impl_dataclass
        patches.append(Patch(dataclass_support, "unpack_ast_struct_expressions", lambda tree, **_: tree))
    return patches


def _format_source_position(context: Any, node: Any) -> str:
    """Return the file and line of `node`. Taichi formats an underlined source excerpt for every syntax tree node."""
    return f'File "{context.file}", line {node.lineno + context.lineno_offset}\n'


def _check_cancellation() -> None:
    if cancellation.is_set():
        raise KeyboardInterrupt


def _wrap_transform_tree(ti: Any, transform_tree: Callable[..., Any]) -> Callable[..., Any]:
    """Return a `transform_tree` that removes a return annotation of None, and inlines into the calling function."""

    def transform_annotated_tree(tree: Any, context: Any) -> Any:
        _check_cancellation()
        annotation = tree.body[0].returns
        if isinstance(annotation, ast.Constant) and annotation.value is None:
            tree.body[0].returns = None
        if not context.is_kernel and not context.is_real_function:
            context.ast_builder = ti.lang.impl.get_runtime().compiling_callable.ast_builder()
        return transform_tree(tree, context)

    return transform_annotated_tree


def _wrap_materialize(ti: Any, on_compile: Callable[[str], None]) -> Callable[..., None]:
    """Return a `Kernel.materialize` that calls `on_compile` for a new kernel, compiles it at once, and times that."""
    materialize = ti.lang.kernel_impl.Kernel.materialize

    def get_instances(kernel: Any) -> dict[Any, Any]:
        return kernel.materialized_kernels if ti.__name__ == "gstaichi" else kernel.compiled_kernels

    def materialize_and_compile(kernel: Any, key: Any = None, args: Any = (), arg_features: Any = None) -> None:
        _check_cancellation()
        if key in get_instances(kernel):
            materialize(kernel, key, args, arg_features)
            return
        template_arguments = [
            getattr(argument, "shape", None) or getattr(argument, "__name__", argument)
            for argument in (args[index] for index in kernel.template_slot_locations)
            if not isinstance(argument, np.ndarray | ti.Ndarray)
        ]
        on_compile(repr((kernel.func.__name__, template_arguments, ti.lang.impl.current_cfg().arch)))
        with timing.measure_phase("compile"):
            materialize(kernel, key, args, arg_features)
            program = get_program(ti)
            program.compile_kernel(program.config(), program.get_device_caps(), get_instances(kernel)[key])

    return materialize_and_compile


def _create_vector_algebra(ti: Any) -> dict[str, Callable[..., Any]]:
    """Return replacements for functions of `matrix_ops`, which emit expressions directly.

    Taichi's are translated again at each use, and start each sum at 0, an addition that LLVM may not remove without
    `fast_math`. These sum from left to right; another order would change the rounding of every image.
    """
    impl = ti.lang.impl

    def get_elements(value: Any) -> Any:
        variable = impl.expr_init(value)
        shape = variable.get_shape()
        if len(shape) == 1:
            return [impl.subscript(None, variable, k) for k in range(shape[0])]
        return [[impl.subscript(None, variable, row, column) for column in range(shape[1])] for row in range(shape[0])]

    def create_reduction(combine: Callable[[Any, Any], Any]) -> Callable[[Any], Any]:
        def reduce_elements(value: Any) -> Any:
            elements = get_elements(value)
            components = functools.reduce(operator.add, elements) if isinstance(elements[0], list) else elements
            return impl.expr_init(functools.reduce(combine, components))

        return reduce_elements

    def sum_products(first: Any, second: Any) -> Any:
        return functools.reduce(operator.add, map(operator.mul, first, second))

    def multiply_matrices(first: Any, second: Any) -> Any:
        a = get_elements(first)
        b = get_elements(second)
        if not isinstance(b[0], list):
            return impl.expr_init(ti.Vector([sum_products(row, b) for row in a]))
        columns = list(zip(*b, strict=True))
        if not isinstance(a[0], list):
            return impl.expr_init(ti.Vector([sum_products(a, column) for column in columns]))
        return impl.expr_init(ti.Matrix([[sum_products(row, column) for column in columns] for row in a]))

    def compute_cross_product(first: Any, second: Any) -> Any:
        a = get_elements(first)
        b = get_elements(second)
        if len(a) == 2:
            return impl.expr_init(a[0] * b[1] - a[1] * b[0])
        return impl.expr_init(ti.Vector([a[k - 2] * b[k - 1] - a[k - 1] * b[k - 2] for k in range(3)]))

    def compute_squared_norm(vector: Any) -> Any:
        elements = get_elements(vector)
        return impl.expr_init(sum_products(elements, elements))

    return {
        "sum": create_reduction(operator.add),
        "min": create_reduction(ti.min),
        "max": create_reduction(ti.max),
        "dot": lambda first, second: impl.expr_init(sum_products(get_elements(first), get_elements(second))),
        "norm": lambda vector: impl.expr_init(ti.sqrt(compute_squared_norm(vector))),
        "norm_sqr": compute_squared_norm,
        "cross": compute_cross_product,
        "matmul": multiply_matrices,
    }


def patch_decorators(ti: Any) -> None:
    """Make `ti.func` and `ti.kernel` read their caller's source line directly. Taichi searches every loaded module."""
    kernel_impl = ti.lang.kernel_impl

    def is_inside_class(level_of_class_stackframe: int) -> bool:
        try:
            frame = sys._getframe(level_of_class_stackframe)
        except ValueError:
            return False
        line = linecache.getline(frame.f_code.co_filename, frame.f_lineno, frame.f_globals).strip()
        return any(pattern.match(line) for pattern in kernel_impl._KERNEL_CLASS_STACKFRAME_STMT_RES)

    kernel_impl._inside_class = is_inside_class


def get_program(ti: Any) -> Any:
    """Return Taichi's native program, or None if `ti.init` has not created one."""
    state = ti.lang.impl.get_runtime()
    return state._prog if ti.__name__ == "gstaichi" else state.prog


def patch_shutdown(state: Any, make_context_current: Callable[[], None]) -> None:
    """Wrap `clear` of the Taichi runtime `state`, by which `ti.reset` and `ti.init` free its memory on any thread.

    The wrapper also unbinds the kernels from the program. gstaichi does so only when the program is garbage collected,
    and until then a launch on it is a segmentation fault.
    """
    clear = state.clear

    def clear_safely() -> None:
        make_context_current()
        for kernel in state.kernels:
            if getattr(kernel, "_prog_weakref", None) is not None:
                kernel._prog_weakref.__callback__(kernel._prog_weakref)
        clear()

    state.clear = clear_safely


def leak_program(ti: Any) -> None:
    """Keep a forked child from finalizing or destroying Taichi's program, which joins threads that the child lacks."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(get_program(ti)))
    ti.lang.impl.get_runtime().clear = lambda: None
