"""The example programs of the queries produce correct output."""

import numpy as np
import pytest
import trimesh

from tests.support.helpers import read_integer_image
from tests.support.manual import enter_checkout, run_script


@pytest.fixture(autouse=True)
def checkout(tmp_path, monkeypatch):
    enter_checkout(tmp_path, monkeypatch)


def test_sdf_samples_of_box_equal_its_analytic_distance():
    trimesh.creation.box(bounds=[(1, 1, 1), (3, 5, 5)]).export("box.ply")
    run_script("examples/sdf_samples.py", "box.ply", "samples.npz")
    with np.load("samples.npz") as samples:
        assert samples["center"].tolist() == [2, 3, 3] and samples["radius"] == 3
        excess = np.abs(samples["points"]) - np.array([1, 2, 2]) / 3
        expected = np.linalg.norm(excess.clip(0), axis=1) + excess.max(axis=1).clip(max=0)
        np.testing.assert_allclose(samples["distances"], expected, atol=1e-6)


def test_scan_deviation_shows_excess_in_red_and_deficit_in_blue():
    sphere = trimesh.creation.icosphere(4)
    sphere.export("reference.ply")
    offsets = 0.05 * sphere.vertices[:, 1]
    trimesh.Trimesh(sphere.vertices * (1 + offsets[:, None]), sphere.faces).export("scan.ply")
    variables = run_script("examples/scan_deviation.py", "scan.ply", "reference.ply", "deviation.png")
    np.testing.assert_allclose(variables["deviations"], offsets, atol=1e-4)
    red, _, blue = np.moveaxis(read_integer_image("deviation.png")[:, :300, :3], -1, 0)
    assert np.nonzero(red > blue + 40)[0].mean() < 150 < 250 < np.nonzero(blue > red + 40)[0].mean()
