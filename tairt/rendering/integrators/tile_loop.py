"""The CPU's schedule: a thread takes all pixels of a tile through one bounce at a time, in SIMD loops."""

from tairt.device.buffers import Buffer
from tairt.device.heap import Heap
from tairt.device.runtime import ti
from tairt.device.types import Floats, Ints, Static, schedule_loop
from tairt.rendering.camera_rays import get_tile_origin
from tairt.rendering.film import Film, FilmTile, accumulate_sample, load_tile, resolve_sample, store_tile
from tairt.rendering.integrators.state import get_path_type
from tairt.rendering.integrators.transport import extend_paths, get_path_capacity, initialize_pixels, start_paths
from tairt.rendering.launch_params import LaunchParams
from tairt.rendering.scheduler import Launch
from tairt.shading.variant import KernelVariant


@ti.kernel
def _render_tiles(
    heap: Static,
    variant: Static,
    param_words: Ints,
    color: Floats,
    alpha: Floats,
    features: Floats,
    invalid_sample_count: Ints,
    final_sample_counts: Ints,
    first_tile: ti.i32,
    end_tile: ti.i32,
    first_sample: ti.i32,
    end_sample: ti.i32,
) -> None:
    schedule_loop(8)
    for tile_index in range(first_tile, end_tile):
        if final_sample_counts[tile_index] != 0:
            continue
        params = LaunchParams.get_view(param_words, 0)
        tile_origin = get_tile_origin(params.width, tile_index)
        pixels = variant.estimator.Pixel.make_soa(variant.lane_count, cleared=True)
        initialize_pixels(params, tile_origin, pixels, variant)
        tile = FilmTile.make_soa(variant.lane_count, cleared=True)
        if first_sample > 0:
            load_tile(params, tile_origin, tile, (color, alpha, features), variant)
        invalid_count = 0
        for sample_index in range(first_sample, end_sample):
            paths = get_path_type(variant).make_soa(get_path_capacity(variant))
            is_traced = start_paths(heap, params, tile_origin, sample_index, paths, pixels, variant)
            path_count = variant.lane_count
            while path_count > 0:
                path_count = extend_paths(heap, params, sample_index, paths, path_count, is_traced, pixels, variant)
                is_traced = False
            for k in range(variant.lane_count):
                variant.estimator.finish_sample(params, pixels[k], variant)
            for k in range(variant.lane_count):
                accumulate_sample(tile, k, resolve_sample(pixels[k], invalid_count, variant), sample_index, variant)
        store_tile(params, tile_origin, tile, (color, alpha, features), variant)
        if invalid_count > 0:
            ti.atomic_add(invalid_sample_count[0], invalid_count)


def add_samples(heap: Heap, variant: KernelVariant, params: Buffer, film: Film, launch: Launch) -> None:
    """Add the samples of `launch` to `film`."""
    _render_tiles(heap.field, variant, params, *film, *launch)
