"""`render_models` with views, and `tairt render DIRECTORY --views`."""

import gc
import json
import shutil
import signal
import threading
import weakref
from contextlib import contextmanager
from pathlib import Path

import distributed
import imageio.v3 as iio
import numpy as np
import pytest

import tairt
from tairt.batch import dataset_plans, executors
from tairt.batch.file_names import make_model_directories
from tairt.io.output_files import OutputSet
from tests.support.helpers import ARCH, read_integer_image, run_python
from tests.support.sample_files import IMAGE

TETRAHEDRON_VERTICES = np.array([(10, 20, 30), (14, 20, 30), (10, 22, 30), (10, 20, 33)])
STUDIO_OPTIONS = {"elevation": (-20, 30), "fov": 40, "center": True, "unit": True, "floor": False, "arch": ARCH}
OPTIONS = STUDIO_OPTIONS | {"views": 3, "size": (16, 16), "samples": 2}
DEPTH_OPTIONS = STUDIO_OPTIONS | {"views": 3, "size": (16, 16), "outputs": "depth"}
KILLED_JOB_SCRIPT = f"""
import os, signal, sys, tairt

def kill_process(fraction):
    if fraction > 0.4:
        os.kill(os.getpid(), signal.SIGKILL)

tairt.render_models(*sys.argv[1:], progress=kill_process, **{DEPTH_OPTIONS!r})
"""


def write_tetrahedron(path, scale=1, header=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    vertex_lines = "".join(f"v {x} {y} {z}\n" for x, y, z in scale * TETRAHEDRON_VERTICES)
    path.write_text(f"{header}{vertex_lines}f 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n")


@pytest.fixture
def models(tmp_path):
    """A directory of three models, two of which have the same file name."""
    for scale, name in enumerate(("a/1/model.obj", "a/2/model.obj", "b.obj"), 1):
        write_tetrahedron(tmp_path / "models" / name, scale)
    return tmp_path / "models"


@contextmanager
def disable_garbage_collection():
    """A reference cycle can keep its arrays alive for an unbounded number of models."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def read_files(directory):
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in directory.rglob("[!.]*.*")}


def compute_angles(directory):
    """Return the azimuths and the elevations, in degrees, of the cameras of a centered model."""
    x, y, z = np.transpose([camera.eye for camera in tairt.load_cameras(directory / "transforms.json").values()])
    return np.degrees(np.arctan2(x, z)) % 360, np.degrees(np.arctan2(y, np.hypot(x, z)))


def test_command_writes_images_labels_cameras_and_the_transform_of_each_model(command, models):
    arguments = "--views 12 --elevation -20,30 --fov 40 --center --unit --no-floor -o out/ --size 24x24 --samples 2"
    status, summary, messages = command("render", "models/", *arguments.split())
    assert (status, messages) == (0, [])
    assert "36 pictures" in summary
    index = json.loads(Path("out/index.json").read_text())
    assert [model["directory"] for model in index["models"]] == ["a/1/model", "a/2/model", "b"]
    for scale, model in enumerate(index["models"], 1):
        directory = Path("out", model["directory"])
        matrix = np.array(json.loads((directory / "normalization.json").read_text())["world_from_model"])
        vertices = scale * TETRAHEDRON_VERTICES @ matrix[:3, :3].T + matrix[:3, 3]
        np.testing.assert_allclose([-vertices.min(axis=0), vertices.max(axis=0)], [(0.5, 0.25, 0.375)] * 2)
        azimuths, elevations = compute_angles(directory)
        assert np.diff(np.sort(azimuths)).max() < 60
        assert -20 <= elevations.min() < -15 and 25 < elevations.max() <= 30
        for name, camera in tairt.load_cameras(directory / "transforms.json").items():
            assert camera.K[1, 1] == pytest.approx(12 / np.tan(np.radians(20)))
            alpha = read_integer_image(directory / f"{name}.png")[..., 3]
            with np.load(directory / f"{name}.npz") as labels:
                assert set(labels) == {"depth", "normal", "instance"}
                mask = labels["instance"] >= 0
                points = (camera.unproject(labels["depth"])[mask] - matrix[:3, 3]) / matrix[0, 0]
            assert alpha[mask].mean() > 128 and alpha[0, 0] == 0
            weights = (points / scale - TETRAHEDRON_VERTICES[0]) / (4, 2, 3)  # barycentric: one of four is 0
            np.testing.assert_allclose(np.minimum(weights.min(axis=1), 1 - weights.sum(axis=1)), 0, atol=1e-4)


def test_views_of_one_normalized_model_record_the_transform(command, models):
    arguments = "--views 2 --elevation 10 --center --unit --outputs depth --size 8x8 -o out"
    assert command("render", "models/a/1/model.obj", *arguments.split())[::2] == (0, [])
    normalization = json.loads(Path("out/normalization.json").read_text())
    assert [normalization["scale"], *normalization["translation"]] == pytest.approx([0.25, -3, -5.25, -7.875])
    azimuths, elevations = compute_angles(Path("out"))
    assert [abs(azimuths[1] - azimuths[0]), *elevations] == pytest.approx([180, 10, 10])


def test_files_of_a_model_do_not_depend_on_its_directory_or_on_other_models(models, tmp_path):
    tairt.render_models(models, tmp_path / "all", **OPTIONS)
    tairt.render_models([models / "b.obj", models / "a/2"], tmp_path / "some", **OPTIONS)
    tairt.render_models(models / "a/2", tmp_path / "one", **OPTIONS)
    assert read_files(tmp_path / "all/b") == read_files(tmp_path / "some/b")
    assert read_files(tmp_path / "all/a/2/model") == read_files(tmp_path / "one/model")
    assert not np.allclose(compute_angles(tmp_path / "all/a/1/model"), compute_angles(tmp_path / "all/a/2/model"))


@pytest.mark.parametrize("random_views", [False, True])
@pytest.mark.parametrize("random_lighting", [False, True])
@pytest.mark.filterwarnings("ignore:random_lighting has no effect")
def test_seed_changes_only_what_is_random(models, tmp_path, monkeypatch, random_views, random_lighting):
    lights = []

    def record_light(renderer, task, render_task=executors.TaskRenderer.render_task):
        lights.append([*task.scene.lights[0].position, task.scene.environment.rotation])
        return render_task(renderer, task)

    monkeypatch.setattr(executors.TaskRenderer, "render_task", record_light)
    options = DEPTH_OPTIONS | {"random_views": random_views, "random_lighting": random_lighting}
    for seed in (1, 2):
        tairt.render_models(models / "b.obj", tmp_path / str(seed), seed=seed, **options)
    assert np.allclose(compute_angles(tmp_path / "1/b"), compute_angles(tmp_path / "2/b")) != random_views
    assert lights[0] == lights[2]
    assert np.isclose(lights[0], lights[3]).tolist() == [not random_lighting] * 4


def test_cameras_surround_the_up_axis_at_the_given_distance(models, tmp_path):
    options = DEPTH_OPTIONS | {"up": "z", "elevation": 30, "distance": 2}
    tairt.render_models(models / "b.obj", tmp_path, **options)
    for camera in tairt.load_cameras(tmp_path / "b/transforms.json").values():
        assert [np.linalg.norm(camera.eye), camera.eye[2]] == pytest.approx([2, 1])
        assert camera.world_from_camera[2, 0] == pytest.approx(0, abs=1e-12)


def test_invalid_models_are_reported_and_skipped(command, models):
    (models / "a/empty.glb").touch()
    (models / "c.obj").write_text("v 0 0 0\nf 1 2 3\n")
    Path("out/b").mkdir(parents=True)
    Path("out/b/view_0001.npz").write_text("user content")
    status, summary, messages = command("render", "models", "--views", 2, "--outputs", "depth", "-o", "out")
    assert status == 1
    assert "4 pictures, 3 failed" in summary
    sources = [str(Path("models", name)) for name in ("a/empty.glb", "b.obj", "c.obj")]
    assert [message.split(": ")[1] for message in messages] == sources
    assert [failure["source"] for failure in json.loads(Path("out/index.json").read_text())["failures"]] == sources
    assert read_files(Path("out/b")) == {"view_0001.npz": b"user content"}
    assert not Path("out/c").exists()


def test_model_whose_view_fails_gets_no_cameras(models, tmp_path):
    options = DEPTH_OPTIONS | {"unit": False, "depth_scale": 3500}  # the depth of the largest model exceeds 16 bits
    report = tairt.render_models([models / "b.obj", models / "a/1"], tmp_path / "out", **options)
    assert [str(failure).split(": ")[0] for failure in report.failures] == [str(models / "b.obj")]
    assert report.files == [tmp_path / "out/index.json", tmp_path / "out/a/1/model"]
    assert not (tmp_path / "out/b/transforms.json").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"views": 0}, "views: "),
        ({"elevation": (30, -20)}, "elevation: the lowest angle 30 exceeds"),
        ({"elevation": (0, 91)}, "elevation: "),
        ({"distance": 0}, "distance: "),
        ({"fov": 400}, "fov: "),
        ({"material": "wood"}, "material: "),
        ({"colormap": "gray"}, "need color_by"),
        ({"format": "jpg", "transparent": True}, "no alpha channel"),
        ({"eye": (1, 2, 3)}, "not to a data set of models"),
        ({"views": None}, "elevation requires views"),
        ({"sheet": "sheet.png"}, "sheet cannot be combined with views"),
    ],
)
def test_invalid_option_is_one_error_before_any_work(models, tmp_path, options, message):
    with pytest.raises(tairt.Error, match=message):
        tairt.render_models(models, tmp_path / "out", **OPTIONS | options)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("options", "suffixes", "channel_count"),
    [
        ({"format": "jpg"}, [".jpg", ".npz"], 3),
        ({"background": 0.5, "outputs": "color"}, [".png"], 3),
        ({"depth_scale": 1000, "outputs": "color,depth"}, [".png", ".depth.png"], 4),
    ],
)
def test_options_select_the_files_of_a_view(models, tmp_path, options, suffixes, channel_count):
    tairt.render_models(models / "b.obj", tmp_path, **OPTIONS | options)
    assert {path.name for path in tmp_path.glob("b/view_0000*")} == {f"view_0000{suffix}" for suffix in suffixes}
    assert iio.imread(tmp_path / f"b/view_0000{suffixes[0]}").shape == (16, 16, channel_count)


def test_job_resumes_after_sigkill_with_identical_files(models, tmp_path):
    assert run_python("-c", KILLED_JOB_SCRIPT, models, tmp_path / "killed").returncode == -signal.SIGKILL
    assert not (tmp_path / "killed/index.json").exists()
    assert 4 <= tairt.render_models(models, tmp_path / "killed", **DEPTH_OPTIONS).reused < 9
    tairt.render_models(models, tmp_path / "complete", **DEPTH_OPTIONS)
    assert read_files(tmp_path / "killed") == read_files(tmp_path / "complete")


def test_second_run_loads_only_changed_and_incomplete_models(models, tmp_path, monkeypatch):
    write_tetrahedron(models / "b.obj", header="mtllib b.mtl\nusemtl textured\n")
    (models / "b.mtl").write_text("newmtl textured\nmap_Kd b.png\n")
    iio.imwrite(models / "b.png", IMAGE)
    loaded_paths = []

    def load_scene(path, **options):
        loaded_paths.append(path)
        return tairt.load(path, **options)

    monkeypatch.setattr(dataset_plans, "load", load_scene)

    def count_rendered_views(**options):
        loaded_paths.clear()
        report = tairt.render_models(models, tmp_path / "out", **DEPTH_OPTIONS | options)
        return report.pictures - report.reused, len(loaded_paths)

    assert count_rendered_views() == (9, 3)
    assert count_rendered_views() == (0, 0)
    iio.imwrite(models / "b.png", 255 - IMAGE)
    assert count_rendered_views() == (3, 1)
    (tmp_path / "out/b/view_0001.npz").unlink()
    shutil.copy(models / "a/1/model.obj", models / "a/0.obj")
    assert count_rendered_views() == (4, 2)
    assert count_rendered_views(seed=1) == (12, 4)
    with pytest.warns(tairt.Notice, match="4 of its directories also have files from an earlier run"):
        assert count_rendered_views(views=2) == (8, 4)


def test_cluster_writes_the_files_of_a_local_job(models, tmp_path, monkeypatch):
    monkeypatch.setattr(executors.DaskExecutor, "max_group_size", 2)
    (models / "empty.glb").touch()
    cluster_options = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": 0, "processes": False}
    with distributed.Client(**cluster_options, protocol="tcp://", host="127.0.0.1", dashboard_address=None) as client:
        assert len(tairt.render_models(models, tmp_path / "cluster", client=client, **OPTIONS).failures) == 1
    tairt.render_models(models, tmp_path / "local", **OPTIONS)
    assert read_files(tmp_path / "cluster") == read_files(tmp_path / "local")


def test_loading_and_writing_overlap_with_tracing(models, tmp_path, monkeypatch):
    """The load of the last model, a write of the first and a render of the second must meet at one barrier."""
    barrier = threading.Barrier(3, timeout=60)
    waiting_stages = set()

    def wait_once(function, is_selected):
        def call_function(*arguments, **options):
            if function not in waiting_stages and is_selected(*arguments):
                waiting_stages.add(function)
                barrier.wait()
            return function(*arguments, **options)

        return call_function

    monkeypatch.setattr("tairt.batch.dataset_jobs.MAX_ENCODER_COUNT", 1)
    monkeypatch.setattr(dataset_plans, "load", wait_once(tairt.load, lambda path: path.name == "b.obj"))
    write_files = wait_once(OutputSet.write_files, lambda _, contents, *__: next(iter(contents)).stem == "view_0001")
    monkeypatch.setattr(OutputSet, "write_files", write_files)
    render_task = wait_once(executors.TaskRenderer.render_task, lambda _, task: task.path.parts[-3] == "2")
    monkeypatch.setattr(executors.TaskRenderer, "render_task", render_task)
    assert tairt.render_models(models, tmp_path / "out", **DEPTH_OPTIONS).failures == []
    assert len(waiting_stages) == 3


def test_only_a_few_models_are_in_memory(tmp_path, monkeypatch):
    for index in range(12):
        write_tetrahedron(tmp_path / f"models/{index}.obj", index + 1)
    meshes = weakref.WeakSet()
    mesh_counts = []

    def load_scene(path, **options):
        scene = tairt.load(path, **options)
        meshes.add(scene.instances[0].shape.parts[0].shape)
        mesh_counts.append(len(meshes))
        if int(path.stem) % 2:
            raise RuntimeError("unforeseen")
        return scene

    monkeypatch.setattr(dataset_plans, "load", load_scene)
    with disable_garbage_collection():
        report = tairt.render_models(tmp_path / "models", tmp_path / "out", **DEPTH_OPTIONS)
    assert max(mesh_counts) <= 4
    assert [str(failure).partition(": ")[2] for failure in report.failures] == ["RuntimeError: unforeseen"] * 6


@pytest.mark.parametrize("suffix", [".glb", ".obj"])
def test_textures_are_released_without_garbage_collection(tmp_path, suffix):
    statements = "mtllib source.mtl\nusemtl textured\nv 0 0 0\nv 1 0 0\nv 0 1 0\nvt 0 0\nf 1/1 2/1 3/1\n"
    (tmp_path / "source.obj").write_text(statements)
    (tmp_path / "source.mtl").write_text("newmtl textured\nmap_Kd source.png\n")
    iio.imwrite(tmp_path / "source.png", IMAGE)
    path = tairt.convert(tmp_path / "source.obj", tmp_path / f"model{suffix}")[0]
    with disable_garbage_collection():
        texture = weakref.ref(tairt.load_model(path).parts[0].material.texture)
        assert texture() is None


def test_model_directories_are_distinct_and_not_nested(tmp_path):
    names = ["chair.obj", "Chair.glb", "desk.ply.gz", "set.obj", "set/desk.ply", "set/v1.2.stl"]
    directories = make_model_directories([tmp_path / name for name in names], [tmp_path])
    expected_names = ["chair_obj", "Chair_glb", "desk", "set_obj", "set/desk", "set/v1.2"]
    assert [directory.as_posix() for directory in directories] == expected_names
