import numpy as np
import pytest

from tairt.core.arrays import normalize_rows
from tairt.core.diameter import compute_diameter

RNG = np.random.default_rng(0)
POINT_SETS = {
    "one point": np.ones((1, 3)),
    "cube": RNG.random((1500, 3)),
    "sphere": normalize_rows(RNG.normal(size=(1500, 3))),
    "off-center triangle": RNG.dirichlet((0.3, 0.3, 0.3), 1500) * (1, 2, 3) + 1e6,
    "repeated points": np.repeat(RNG.random((3, 3)) * 1e-9, 500, axis=0),
}


@pytest.mark.parametrize("points", POINT_SETS.values(), ids=POINT_SETS)
def test_diameter_equals_the_greatest_pairwise_distance(points):
    expected = max(np.linalg.norm(points - point, axis=1).max() for point in points)
    assert compute_diameter(points) == pytest.approx(expected, rel=1e-12, abs=0)
