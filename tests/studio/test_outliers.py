import numpy as np
import pytest

import tairt
from tairt.core.arrays import normalize_rows


def compute_eye(points):
    return tairt.in_studio(tairt.Points(points, radius=0.05)).camera.world_from_camera[:3, 3]


@pytest.mark.parametrize(("point_count", "outlier_count"), [(20, 1), (700, 1), (50_000, 500)])
def test_far_outliers_do_not_move_the_camera(point_count, outlier_count):
    rng = np.random.default_rng(0)
    points = normalize_rows(rng.normal(size=(point_count, 3)))
    outliers = 300 * normalize_rows(rng.normal(size=(outlier_count, 3)))
    with pytest.warns(tairt.Notice, match="outliers"):
        eye = compute_eye(np.vstack([outliers, points]))
    np.testing.assert_allclose(eye, compute_eye(points), atol=0.1)


@pytest.mark.filterwarnings("error::tairt.Notice")
@pytest.mark.parametrize("scale", [(1, 1, 1), (100, 1, 0)])
def test_tails_of_a_normal_distribution_are_framed(scale):
    points = np.random.default_rng(0).normal(size=(20_000, 3)) * scale
    hull_points = tairt.in_studio(tairt.Points(points, radius=0.05)).flatten_instances().compute_hull_points()
    assert (np.ptp(hull_points, axis=0) >= np.ptp(points, axis=0)).all()
