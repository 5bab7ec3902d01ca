"""The manual's links resolve, its commands and programs run, and the examples produce correct output."""

import json
import re
from pathlib import Path

import imageio_ffmpeg
import numpy as np
import pytest
import trimesh

from tests.support.helpers import ASSETS, read_integer_image
from tests.support.manual import PAGES, RUNNABLE_PAGES, enter_checkout, extract_code_blocks, run_code_blocks, run_script

pytestmark = pytest.mark.filterwarnings("ignore::tairt.Notice")


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    enter_checkout(tmp_path, monkeypatch)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_link_targets_exist(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    for target in re.findall(r"\]\((?!http)([^)#]+)", prose):
        assert (page.parent / target).exists(), target


@pytest.mark.parametrize("page", RUNNABLE_PAGES, ids=lambda page: page.name)
def test_code_blocks_run(page, checkout):
    run_code_blocks(extract_code_blocks(page.read_text()), page.name)


def test_figure_example_has_a_transparent_background(checkout):
    run_script("examples/figure.py", ASSETS / "horse.ply", "figure.png")
    alpha = read_integer_image("figure.png")[..., 3]
    assert not alpha[0].any()
    assert 0.05 < (alpha == 255).mean() < 0.5


def test_opencv_example_depth_unprojects_into_the_mesh_bounds(checkout):
    variables = run_script("examples/opencv_views.py", ASSETS / "horse.ply", "views")
    frames = json.loads(Path("views/transforms.json").read_text())["frames"]
    assert len(frames) == 100
    view_index = 37
    with np.load(Path("views") / frames[view_index]["file_path"]) as view:
        points = variables["cameras"][view_index].unproject(view["depth"])[view["instance"] >= 0]
    lower, upper = variables["mesh"].bounds
    assert len(points) > 1000
    assert ((points > lower - 1e-4) & (points < upper + 1e-4)).all()


def test_simulation_example_encodes_one_frame_per_step(checkout):
    run_script("examples/simulation.py", "steps", "splash.mp4")
    assert imageio_ffmpeg.count_frames_and_secs("splash.mp4")[0] == 45


def test_depth_sensor_example_hits_the_mesh_and_the_ground(checkout):
    variables = run_script("examples/depth_sensor.py", ASSETS / "horse.ply", "sweep.ply")
    heights = trimesh.load("sweep.ply").vertices[:, 1] - variables["lower"][1]
    assert (np.abs(heights) < 1e-4).sum() > 10_000
    assert (heights > 0.01).sum() > 500
