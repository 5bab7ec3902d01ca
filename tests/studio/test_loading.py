import inspect
import pickle
from pathlib import Path

import numpy as np
import pytest

import tairt
from tairt.studio.loading import sort_naturally
from tairt.studio.options import MODEL_OPTIONS, STUDIO_OPTIONS
from tests.support.helpers import ASSETS, ROOT
from tests.support.sample_files import encode_gltf_sample

POINTS_OBJ = "v 0 0 0\nv 1 0 0\nv 0 1 0\n"
TRIANGLE_OBJ = POINTS_OBJ + "f 1 2 3\n"
EMPTY_OBJ = "# no geometry\n"
SCENE_PATH = ROOT / "scenes" / "mirror_and_glass.toml"


def write_sequence(directory, *contents):
    for index, content in enumerate(contents):
        (directory / f"step_{index}.obj").write_text(content)
    return directory


@pytest.mark.parametrize(
    "expected",
    [
        ["frame_2.obj", "Frame_9.obj", "frame_10.obj"],
        ["run3.1.obj", "run3.2.obj", "run3.10.obj", "run3.11.obj", "run4.1.obj"],
        ["t_0.0.obj", "t_0.05.obj", "t_0.15.obj", "t_0.2.obj", "t_1.obj", "t_1.5.obj"],
        ["t_0.050.obj", "t_0.100.obj", "t_0.150.obj", "t_1.000.obj"],
        ["v1.10/t_0.15.obj", "v1.10/t_0.2.obj"],
    ],
)
def test_sort_naturally_orders_counters_and_decimal_fractions(expected):
    paths = [Path(name) for name in expected]
    assert sort_naturally(reversed(paths)) == paths


def test_option_types_list_the_parameters_of_their_functions():
    assert set(inspect.signature(tairt.load_model).parameters) == {"path", "up", *MODEL_OPTIONS}
    assert set(inspect.signature(tairt.in_studio).parameters) == {
        "model",
        "color_by",
        "colormap",
        "range",
        *STUDIO_OPTIONS,
    }


@pytest.mark.parametrize(
    ("operation", "message"),
    [
        (lambda: tairt.load(SCENE_PATH, wireframe=1), "the option wireframe is for bare models"),
        (lambda: tairt.load(SCENE_PATH, crease=None), "the option crease is for bare models"),
        (lambda: tairt.load(ASSETS / "horse.ply", colormap="magma"), "need color_by"),
        (lambda: tairt.load(ASSETS / "horse.ply", color=1, color_by="x"), "color cannot be combined with color_by"),
        (lambda: tairt.load(ASSETS / "horse.ply", colour=1), "unknown option 'colour'; did you mean 'color'"),
        (lambda: tairt.load_sequence(ASSETS / "horse.ply", fps=0), "fps: expected a finite number"),
        (lambda: tairt.demo(radius=1), "unknown option 'radius'"),
    ],
)
def test_inapplicable_option_raises_an_error(operation, message):
    with pytest.raises(tairt.Error, match=message):
        operation()


def test_wireframe_on_point_clouds_gives_a_notice(tmp_path):
    write_sequence(tmp_path, POINTS_OBJ, POINTS_OBJ)
    with pytest.warns(tairt.Notice, match="wireframe=1 has no effect"):
        tairt.load(tmp_path / "step_0.obj", wireframe=1)
    with pytest.warns(tairt.Notice, match="wireframe=1 has no effect"):
        tairt.load_sequence(tmp_path, wireframe=1)


@pytest.mark.filterwarnings("error::tairt.Notice")
def test_wireframe_applies_to_a_later_frame_without_a_notice(tmp_path):
    scene = tairt.load_sequence(write_sequence(tmp_path, EMPTY_OBJ, POINTS_OBJ, TRIANGLE_OBJ), fps=1, wireframe=2)
    assert scene.instances[0].parts == ()
    scene.set_time(2)
    assert scene.instances[0].parts[0].material.wireframe == 2


def test_sequence_keeps_the_point_radius_of_its_first_cloud(tmp_path):
    scene = tairt.load_sequence(write_sequence(tmp_path, POINTS_OBJ, POINTS_OBJ.replace("1", "9")), fps=1)
    expected = scene.instances[0].parts[0].shape.radius
    scene.set_time(1)
    assert scene.instances[0].parts[0].shape.radius == expected


def test_pickled_sequence_loads_its_frames(tmp_path):
    scene = tairt.load_sequence(write_sequence(tmp_path, POINTS_OBJ, TRIANGLE_OBJ), fps=1)
    restored = pickle.loads(pickle.dumps(scene))
    restored.set_time(1)
    assert restored.instances[0].parts[0].shape.faces.tolist() == [[0, 1, 2]]


@pytest.mark.parametrize("load", [tairt.load, tairt.load_sequence])
def test_asset_root_reaches_the_model_loader(tmp_path, load):
    (tmp_path / "a" / "b").mkdir(parents=True)
    (tmp_path / "vertices.bin").write_bytes(np.eye(4, 5, dtype="<f4").tobytes())
    path = tmp_path / "a" / "b" / "model.gltf"
    path.write_bytes(encode_gltf_sample(buffers=[{"uri": "../../vertices.bin", "byteLength": 80}]))
    with pytest.raises(tairt.Error, match="asset.root"):
        load(path)
    assert len(load(path, asset_root=tmp_path).instances[0].parts) == 1
