"""Training examples: the denoiser's inputs at several sample counts, with a reference image."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

import tairt
from denoiser.random_scenes import IMAGE_SIZE, create_random_scene
from tairt.core.types import Array
from tairt.device.records import Record
from tairt.device.runtime import start_runtime
from tairt.rendering.denoising.denoiser import compute_pixel_angle, load_tile
from tairt.rendering.denoising.guides import Guides, Signal
from tairt.rendering.denoising.tiles import BORDER_WIDTH, ROW_PITCH, split_image
from tairt.rendering.device_scene import DeviceSceneCache
from tairt.rendering.film import DenoiserFeatures, Film
from tairt.rendering.progressive import ProgressiveRender
from tairt.scene.snapshot import take_snapshot

SAMPLE_COUNTS = ((1, 2, 5, 16, 64), (3, 8, 16))  # for each seed
REFERENCE_SAMPLE_COUNT = 256
REFERENCE_SEED = 99
REFERENCE_KEY = f"{REFERENCE_SEED}_{REFERENCE_SAMPLE_COUNT}"
BACKGROUND_WORDS = DenoiserFeatures.fields["background_radiance"].offset + np.arange(3)

type Films = dict[str, Array]  # of one scene, by "SEED_SAMPLECOUNT", with its "pixel_angle" and "has_floor"


class Example(NamedTuple):
    images: Array  # (channels, H, W): `Signal`, `Guides`, the noisy color, the background and the reference
    sample_count: int
    pixel_angle: float
    exposure: float | None  # that gives the reference a median of 1; None if it has a shadow catcher


def _render_films(scene: tairt.Scene, path: Path) -> None:
    """Store films as (H, W, words): the features, the color and the alpha."""
    cache = DeviceSceneCache(start_runtime("cpu"), False)
    snapshot = take_snapshot(scene, None)
    camera = snapshot.get_camera(None)
    films = {}
    for seed, sample_counts in [*enumerate(SAMPLE_COUNTS), (REFERENCE_SEED, [REFERENCE_SAMPLE_COUNT])]:
        settings = scene.settings.updated(denoise=True, seed=seed, samples=max(sample_counts))
        image = ProgressiveRender(cache, snapshot, lambda _: camera, settings)
        for sample_count in sample_counts:
            image.add_samples(sample_count - image.sample_count)
            buffers = (image._film.features, image._film.color, image._film.alpha)
            films[f"{seed}_{sample_count}"] = np.dstack([buffer.reshape(*camera.size[::-1], -1) for buffer in buffers])
    has_floor = scene.floor is not None
    np.savez(path, allow_pickle=False, pixel_angle=compute_pixel_angle(camera), has_floor=has_floor, **films)


def _unpack_tile(buffer: Array, record_type: type[Record]) -> Array:
    width, height = IMAGE_SIZE
    rows = buffer[BORDER_WIDTH:].reshape(-1, record_type.word_count, ROW_PITCH)
    return rows[BORDER_WIDTH : BORDER_WIDTH + height, :, :width].transpose(1, 0, 2)


def load_films(scene_seed: int, cache_directory: Path) -> Films:
    """Return the films of one random scene, which are rendered unless `cache_directory` has them."""
    path = cache_directory / f"{scene_seed}.npz"
    if not path.exists():
        _render_films(create_random_scene(scene_seed), path)
    with np.load(path) as archive:
        return dict(archive)


def _create_example(films: Films, film: Array, reference_film: Array, sample_count: int) -> Example:
    runtime = start_runtime("cpu")
    ((columns, rows),) = split_image(IMAGE_SIZE)
    features, color, alpha = (part.astype(np.float32) for part in np.split(film, [-4, -1], axis=2))
    buffers = Film(color.ravel(), alpha.ravel(), features.ravel(), None, np.zeros(alpha.size, np.int32))
    signal, _, guides = runtime.call(load_tile, runtime, buffers, IMAGE_SIZE[0], sample_count, columns, rows)
    background = features[..., BACKGROUND_WORDS]
    reference = reference_film[..., -4:-1].astype(np.float32)
    colors = np.dstack([color, background, reference]).transpose(2, 0, 1)
    images = np.concatenate([_unpack_tile(signal, Signal), _unpack_tile(guides, Guides), colors])
    exposure = None if films["has_floor"] else 1 / max(float(np.median(reference.mean(axis=2))), 0.01)
    return Example(images, sample_count, float(films["pixel_angle"]), exposure)


def create_examples(films: Films) -> list[Example]:
    """Return an example for each noisy film."""
    return [
        _create_example(films, films[f"{seed}_{sample_count}"], films[REFERENCE_KEY], sample_count)
        for seed, sample_counts in enumerate(SAMPLE_COUNTS)
        for sample_count in sample_counts
    ]


def create_layered_example(rng: Generator, front: Films, back: Films) -> Example:
    """Return an example in which the image `front` has a random opacity, over `back` or over a gray background.

    A film holds means, so a blend of two is the film of samples that choose between them.
    """
    sample_count = int(rng.choice([8, 16, 16, 64]))
    opacity = rng.uniform(0.05, 0.95)
    is_noise_free = rng.random() < 0.3  # like an unlit material

    def select_film(films: Films, fraction: float) -> Array:
        counts = np.array(SAMPLE_COUNTS[0])
        nearest_count = counts[np.abs(np.log(counts / (fraction * sample_count))).argmin()]
        return films[REFERENCE_KEY if is_noise_free else f"0_{nearest_count}"]

    back_film = select_film(back, 1 - opacity)
    back_reference = back[REFERENCE_KEY]
    if rng.random() < 0.6:
        gray = np.median(front[REFERENCE_KEY][..., -4:-1]) * rng.uniform(0, 3)
        back_reference = np.r_[DenoiserFeatures.pack(background_radiance=gray).view(np.float32), [gray] * 3, 0]
        back_film = back_reference
    hit_fraction = np.floor(opacity * sample_count + rng.random((*IMAGE_SIZE[::-1], 1))) / sample_count  # stratified
    film = hit_fraction * select_film(front, opacity) + (1 - hit_fraction) * back_film
    film[..., BACKGROUND_WORDS] = np.broadcast_to(back_film, film.shape)[..., BACKGROUND_WORDS]
    reference_film = opacity * front[REFERENCE_KEY] + (1 - opacity) * back_reference
    return _create_example(front, film, reference_film, sample_count)
