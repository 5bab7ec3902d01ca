import pickle

import numpy as np
import pytest

import tairt
from tairt.rendering import adaptive_sampling, progressive, scheduler
from tests.support.helpers import ARCH, create_icosphere

IMAGE_SIZE = 192


@pytest.fixture
def renderer(monkeypatch):
    monkeypatch.setattr(adaptive_sampling, "FULL_TOLERANCE_PIXEL_COUNT", IMAGE_SIZE**2)
    scene = tairt.in_studio(create_icosphere(3, smooth=True), size=(IMAGE_SIZE, IMAGE_SIZE))
    scene.camera = tairt.Camera.look_at((0, 3, 8), (0, 0, 0), size=(IMAGE_SIZE, IMAGE_SIZE))
    return tairt.Renderer(scene, ARCH)


@pytest.fixture
def films(monkeypatch):
    """Return a list that receives the film after each checkpoint."""
    results = []

    def record_film(*arguments):
        results.append(adaptive_sampling.mark_complete_tiles(*arguments))
        return results[-1]

    monkeypatch.setattr(progressive, "mark_complete_tiles", record_film)
    return results


def test_background_stops_first_and_silhouettes_take_every_sample(renderer, films):
    frame = renderer.render(outputs="color,instance")
    runtime = renderer._cache.runtime
    counts = runtime.call(runtime.memory.download_array, films[-1].final_sample_counts).reshape(24, 24)
    coverage = (frame.instance == 0).reshape(24, 8, 24, 8).mean(axis=(1, 3))
    assert (counts[0] == 4).all()
    assert (counts[(coverage > 0) & (coverage < 1)] == 0).all()
    assert np.where(counts, counts, frame.samples).mean() < 10

    reference = renderer.render(samples=128, seed=1).color
    uniform = renderer.render(samples=10).color
    assert np.mean((frame.color - reference) ** 2) < np.mean((uniform - reference) ** 2)
    assert frame.color.mean() == pytest.approx(reference.mean(), rel=1e-3)


def test_image_is_independent_of_the_launch_size(renderer, monkeypatch):
    expected = renderer.render().color
    monkeypatch.setattr(scheduler, "FIRST_LAUNCH_SIZE", 64 * 7)
    monkeypatch.setattr(scheduler, "LAUNCH_SECONDS", 0)
    np.testing.assert_array_equal(renderer.render().color, expected)


def test_explicit_sample_count_is_exact(renderer, films):
    assert renderer.render(samples=32, size=(16, 16)).samples == 32
    renderer.scene.settings.samples = 32
    renderer.render(size=(16, 16))
    assert not films
    renderer.scene.settings = pickle.loads(
        pickle.dumps(renderer.scene.settings.updated(samples="AUTO").updated(seed=1))
    )
    renderer.render(size=(16, 16))
    assert len(films) == len(adaptive_sampling.CHECKPOINTS)
