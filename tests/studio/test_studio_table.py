"""The `[studio]` table of a TOML scene, and the options that a copied view relies on."""

import json

import numpy as np
import pytest

import tairt
from tests.support.helpers import ASSETS

CAMERA_TABLE = "[camera]\neye = [1, 2, 3]\ntarget = [0, 0, 0]\n"


def load_toml(directory, text):
    path = directory / "scene.toml"
    path.write_text(f"version = 1\n{text}")
    return tairt.load(path)


@pytest.fixture
def gltf_path(tmp_path):
    """A model with a camera at the center of its AABB."""
    tairt.convert(ASSETS / "horse.ply", tmp_path / "room.gltf", center=True)
    path = tmp_path / "room.gltf"
    document = json.loads(path.read_text())
    document["cameras"] = [{"type": "perspective", "perspective": {"yfov": 1, "znear": 1e-6}}]
    document["scenes"][0]["nodes"].append(len(document["nodes"]))
    document["nodes"].append({"name": "inside", "camera": 0})
    path.write_text(json.dumps(document))
    return path


def test_other_tables_extend_the_studio(tmp_path):
    studio_table = f"[studio]\npath = {json.dumps(str(ASSETS / 'horse.ply'))}\nup = 'z'\n"
    scene = load_toml(tmp_path, f"{studio_table}[settings]\nexposure = 1\n[[objects]]\nsphere = {{}}\n")
    assert (scene.settings.exposure, scene.settings.integrator, len(scene.instances)) == (1, "path", 2)
    np.testing.assert_array_equal(scene.floor.normal, (0, 0, 1))
    np.testing.assert_array_equal(scene.camera.eye, tairt.load(ASSETS / "horse.ply", up="z").camera.eye)


@pytest.mark.parametrize(
    ("table", "message"),
    [("path = 'scene.toml'", "studio: path: expected a model file"), ("materal = 'clay'", "did you mean 'material'")],
)
def test_invalid_studio_table_is_an_error(tmp_path, table, message):
    with pytest.raises(tairt.Error, match=message):
        load_toml(tmp_path, f"[studio]\n{table}\n")


def test_camera_table_replaces_an_animated_camera_of_the_studio(tmp_path, monkeypatch):
    monkeypatch.setattr("tairt.studio.loading.demo", lambda: tairt.load(ASSETS.parent / "scenes" / "sphere_tour.toml"))
    scene = load_toml(tmp_path, f"[studio]\n{CAMERA_TABLE}")
    scene.set_time(1)
    assert len(scene.cameras) == 1
    np.testing.assert_array_equal(scene.camera.eye, (1, 2, 3))


@pytest.mark.filterwarnings("ignore::tairt.Notice")
def test_eye_does_not_switch_the_ambient_light_of_a_gltf_camera(gltf_path):
    scene = tairt.load(gltf_path, camera="inside", eye=(0, 0, 50), target=(0, 0, 0))
    assert any(isinstance(light, tairt.AmbientLight) for light in scene.lights)
    np.testing.assert_array_equal(scene.camera.eye, (0, 0, 50))


def test_lights_of_the_demo_follow_eye():
    assert tairt.demo(eye=(-20, 5, 0), target=(0, 0, 0)).environment.rotation == pytest.approx(-90)
