"""`Renderer.intersect` and `Renderer.occluded`: inputs, outputs and invalid rays."""

import numpy as np
import pytest

import tairt
from tairt.queries import batches
from tests.support.helpers import create_icosphere, create_renderer, create_square


def test_hit_has_distance_indices_barycentrics_position_and_normal():
    renderer = create_renderer(tairt.Sphere((9, 0, 0)), create_square())
    hits = renderer.intersect([[0.5, -0.5, 4], [3, 0, 4]], (0, 0, -2), details=True)
    assert (hits.t.tolist(), hits.instance.tolist(), hits.primitive.tolist()) == ([2, np.inf], [1, -1], [0, -1])
    np.testing.assert_allclose(hits.barycentric[0], (0.5, 0.25), atol=1e-6)
    np.testing.assert_allclose([hits.position[0], hits.normal[0]], [(0.5, -0.5, 0), (0, 0, 1)], atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int64])
def test_inputs_of_any_dtype_broadcast_across_batches(dtype, monkeypatch):
    monkeypatch.setattr(batches, "MAX_BATCH_SIZE", 7)
    origins = np.array([[0, 0, z] for z in range(1, 6)], dtype)[:, None]
    directions = np.array([[0, 0, -k] for k in (1, 2, 4, -1)], dtype)
    hits = create_renderer(create_square()).intersect(origins, directions, details=True)
    assert hits.barycentric.shape == (5, 4, 2) and hits.position.shape == (5, 4, 3)
    np.testing.assert_allclose(hits.t, np.outer(range(1, 6), (1, 0.5, 0.25, np.inf)), rtol=1e-6)


def test_t_min_and_t_max_apply_per_ray():
    renderer = create_renderer(tairt.Sphere())
    hits = renderer.intersect((0, 0, 3), (0, 0, -1), [9, 9, 1, 9], t_min=[0, 3, 0, 5])
    np.testing.assert_allclose(hits.t, [2, 4, np.inf, np.inf], rtol=1e-6)
    assert renderer.occluded((0, 0, 3), (0, 0, -1), [1.9, 2.1]).tolist() == [False, True]


def test_rays_with_zero_direction_or_non_finite_values_miss():
    renderer = create_renderer(create_icosphere(), tairt.Plane(), tairt.Sphere())
    origins = [(0, 0.5, 0), (np.nan, 0, 0), (0, 0.5, 0), (np.inf, 0, 0), (0, 0.5, 0)]
    directions = [(0, 0, 0), (1, 0, 0), (0, np.nan, 1), (-1, 0, 0), (0, -np.inf, 0)]
    assert not renderer.intersect(origins, directions).hit.any()
    assert not renderer.occluded(origins, directions).any()


def test_zero_rays_give_empty_hits():
    assert create_renderer(create_icosphere()).intersect(np.empty((0, 3)), (0, 0, 1)).t.shape == (0,)


def test_ray_misses_in_empty_scene():
    assert create_renderer().intersect((0, 0, 0), (0, 0, 1)).t == np.inf


def test_array_of_transforms_gives_consecutive_instance_indices():
    transforms = np.array([tairt.translate((3 * k, 0, 0)) for k in range(1000)])
    hits = create_renderer((create_icosphere(), None, transforms)).intersect(
        transforms[:, :3, 3] + (0.1, 0.1, 5), (0, 0, -1)
    )
    assert hits.instance.tolist() == list(range(1000))


@pytest.mark.parametrize(
    ("origins", "directions", "message"),
    [
        ((0, 0), (0, 0, 1), r"origins: expected shape"),
        (np.ones((2, 3)), np.ones((3, 3)), "do not broadcast"),
        ("a", 1, "numbers"),
    ],
)
def test_invalid_input_error_names_parameter(origins, directions, message):
    with pytest.raises(tairt.Error, match=message):
        create_renderer().intersect(origins, directions)
