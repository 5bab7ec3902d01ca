"""The type annotations, decorators and loop directives that kernels use."""

from collections.abc import Callable
from typing import Any, dataclass_transform

from tairt.device.runtime import impl, ti

# A `Static` argument is passed by reference, and is known at compile time.
# A returned tuple that holds a scalar is annotated in quotes, since Taichi fails on it otherwise.
Static: Any = ti.template()
# The types of `ti.math` would follow the default precision of a program that started Taichi itself.
Vec2: Any = ti.types.vector(2, ti.f32)
Vec3: Any = ti.types.vector(3, ti.f32)
Vec4: Any = ti.types.vector(4, ti.f32)
Int2: Any = ti.types.vector(2, ti.i32)
Int3: Any = ti.types.vector(3, ti.i32)
Int4: Any = ti.types.vector(4, ti.i32)
Mat3: Any = ti.types.matrix(3, 3, ti.f32)
Floats: Any = ti.types.ndarray(ti.f32, ndim=1)
Doubles: Any = ti.types.ndarray(ti.f64, ndim=1)
Ints: Any = ti.types.ndarray(ti.i32, ndim=1)
Longs: Any = ti.types.ndarray(ti.i64, ndim=1)


@dataclass_transform()
def struct[T](cls: type[T]) -> type[T]:
    """Apply `ti.dataclass` to `cls`, with a signature that type checkers understand."""
    return ti.dataclass(cls)


def macro[F: Callable[..., Any]](function: F) -> F:
    """Mark a plain Python function that kernels call at compile time."""
    function.__dict__["_is_wrapped_kernel"] = True  # or Taichi warns that it does not translate the function
    return function


@macro
def schedule_loop(cpu_chunk_size: int, gpu_block_size: int = 128) -> None:
    """Schedule the next loop: CPU threads take `cpu_chunk_size` iterations at a time.

    Taichi requests two resident blocks per multiprocessor, so a GPU thread gets 32768 / `gpu_block_size` registers.
    """
    ti.loop_config(block_dim=gpu_block_size if impl.current_cfg().arch == ti.cuda else cpu_chunk_size)


@macro
def fence_memory() -> None:
    """Order this thread's memory accesses around an atomic operation. On the CPU, that operation does so itself."""
    if impl.current_cfg().arch == ti.cuda:
        impl.expr_init(ti.simt.grid.memfence())
