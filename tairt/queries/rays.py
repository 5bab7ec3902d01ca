"""The closest-hit and any-hit queries."""

from dataclasses import dataclass

import numpy as np

from tairt.core.types import Array, ProgressCallback
from tairt.device.buffers import Buffer
from tairt.device.tensors import AnyArray
from tairt.geometry.bvh.hit_callback import HitCallback, get_any_hit_callback, get_closest_hit_callback
from tairt.queries.batches import OutputLayout, QueryArrays, iterate_batches
from tairt.queries.query_scene import QueryScene, get_table, upload_primitive_ids
from tairt.queries.ray_kernels import RayQueryParams, cast_rays

HIT_LAYOUTS = {
    "t": OutputLayout(np.float32),
    "instance": OutputLayout(np.int32),
    "primitive": OutputLayout(np.int32),
    "barycentric": OutputLayout(np.float32, (2,)),
}
DETAILED_HIT_LAYOUTS = HIT_LAYOUTS | {
    "position": OutputLayout(np.float64, (3,)),
    "normal": OutputLayout(np.float32, (3,)),
}


@dataclass(frozen=True, eq=False)
class Hits:
    """The closest hit of each ray, from `Renderer.intersect`. Below, `...` is the broadcast shape of the rays.

    Attributes:
        t: (...) float32, the distance in lengths of the ray's direction; inf for a miss.
        instance: (...) int32, the index of the instance in the order added; -1 for a miss.
        primitive: (...) int32, the index in the shape's faces or points, in the order of its file; -1 for a miss.
        barycentric: (..., 2) float32, the weights of the face's second and third vertex; 0 unless a face is hit.
        position: (..., 3) float64, in world space; inf for a miss. None without `details=True`.
        normal: (..., 3) float32, the outward unit geometric normal in world space; 0 for a miss. None without
            `details=True`.
    """

    t: AnyArray
    instance: AnyArray
    primitive: AnyArray
    barycentric: AnyArray
    position: AnyArray | None = None
    normal: AnyArray | None = None

    @property
    def hit(self) -> AnyArray:
        """Return whether each ray has a hit: (...) bool."""
        return self.instance >= 0


def prepare_batch(scene: QueryScene, rays: QueryArrays, batch: slice) -> tuple[Array, list[AnyArray]]:
    """Return the words of `RayQueryParams`, and the float32 origins, directions, t_min and t_max of `batch`."""
    library = rays.library
    world_origin = scene.tlas.origin
    params = RayQueryParams.pack(
        **scene.tlas.get_traversal_root(includes_floors=False),
        material_address=scene.material_address,
        strides=rays.strides,
    )
    origins = rays.get_batch("origins", batch)
    # Subtract the scene's origin before the conversion to float32. Without a conversion, the kernel subtracts it.
    if origins.dtype == library.module.float32 and (world_origin.astype(np.float32) == world_origin).all():
        params["origin_offset"] = world_origin
    else:
        precise_origins = library.cast(origins, np.float64)
        origins = library.allocate(tuple(origins.shape), np.float32)
        for axis in range(3):  # NumPy broadcasts a row of 3 several times more slowly
            origins[:, axis] = library.cast(precise_origins[:, axis] - float(world_origin[axis]), np.float32)
    other_inputs = [library.cast(rays.get_batch(name, batch), np.float32) for name in ("directions", "t_min", "t_max")]
    return params.view(np.int32), [origins, *other_inputs]


def upload_constants(scene: QueryScene, param_words: Array) -> tuple[Buffer, Buffer, Buffer]:
    """Return the kernel arguments `param_words`, `id_table` and `world_origin`. It runs in `Runtime.call`."""
    memory = scene.runtime.memory
    id_table = get_table(scene.tlas, upload_primitive_ids)
    return memory.upload_array(param_words), id_table, memory.upload_array(scene.tlas.origin)


def _cast_batch(
    scene: QueryScene, rays: QueryArrays, batch: slice, callback: HitCallback, outputs: dict[str, AnyArray]
) -> None:
    """Trace the rays of `batch` into `outputs`, whose rows are those of the batch."""
    param_words, inputs = prepare_batch(scene, rays, batch)

    def launch_kernel(*buffers: Buffer) -> None:
        variant = (scene.runtime.backend.lane_count, callback, "position" in outputs)
        constants = upload_constants(scene, param_words)
        cast_rays(scene.tlas.heap.field, *variant, *constants, batch.stop - batch.start, *buffers)

    rays.library.launch(scene.runtime, launch_kernel, inputs, rays.list_kernel_outputs(DETAILED_HIT_LAYOUTS, outputs))


def intersect_rays(scene: QueryScene, rays: QueryArrays, details: bool, progress: ProgressCallback | None) -> Hits:
    """Return the closest hit of each ray; see `Renderer.intersect`."""
    callback = get_closest_hit_callback(scene.alpha_test)
    outputs = rays.create_outputs(Hits, DETAILED_HIT_LAYOUTS if details else HIT_LAYOUTS)
    for batch in iterate_batches(rays.row_count, progress, is_adaptive=False):
        _cast_batch(scene, rays, batch, callback, {name: rays.select_rows(outputs[name], batch) for name in outputs})
    return Hits(**outputs)


def test_occlusion(scene: QueryScene, rays: QueryArrays, progress: ProgressCallback | None) -> AnyArray:
    """Return whether each ray has any hit; see `Renderer.occluded`."""
    callback = get_any_hit_callback(scene.alpha_test)
    is_occluded = rays.create_output(bool)
    for batch in iterate_batches(rays.row_count, progress, is_adaptive=False):
        instance_addresses = rays.library.allocate((batch.stop - batch.start, 1), np.int32)
        _cast_batch(scene, rays, batch, callback, {"instance": instance_addresses})
        rays.select_rows(is_occluded, batch)[...] = instance_addresses != 0
    return is_occluded
