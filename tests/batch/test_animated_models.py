"""Movies of glTF clips: refitting, motion blur, resuming and the command line."""

import imageio_ffmpeg
import numpy as np
import pytest

import tairt
from tairt.batch.serialization import AssetRegistry, SerializedTask, deserialize_task
from tairt.batch.tasks import RenderTask
from tairt.geometry import shape_cache
from tairt.scene.instance import merge_parts
from tests.support.gltf_builder import create_skinned_square
from tests.support.helpers import ARCH, ASSETS, create_front_camera, create_scene, read_integer_image

WAVE = ASSETS / "wave.glb"
SMALL = ("--size", "16x16", "--outputs", "depth")


def create_stretching_square(end_height=3):
    """Return a builder of a square whose top edge rises from y = 1 to `end_height` in one second."""
    builder = create_skinned_square()
    builder.add_animation((1, "translation", [0, 1], [[0, 1, 0], [0, end_height, 0]]), name="Stretch")
    return builder


def cast_vertical_rays(renderer):
    x, z = np.meshgrid(*[np.linspace(-0.9, 0.9, 20)] * 2)
    return renderer.intersect(np.dstack([x, np.full_like(x, 9), z]), (0, -1, 0))


def test_poses_hit_like_plain_meshes_in_any_order_and_at_once(backend):
    model = tairt.load_model(WAVE, animation="Wave")
    scene = create_scene(model)
    renderer = tairt.Renderer(scene, ARCH)
    for time in (0.2, 0.7, 0.4):
        scene.time = time
        poses = [(model.get_pose(time), None, tairt.translate((0, 0, 0)))]
        if time == 0.4:
            poses.append((model.get_pose(0.9), None, tairt.translate((0.5, 0, 0))))
            scene.add(*poses[1])
        meshes = [merge_parts(pose.transformed(matrix).parts) for pose, _, matrix in poses]
        expected = cast_vertical_rays(tairt.Renderer(create_scene(*meshes), ARCH))
        hits = cast_vertical_rays(renderer)
        assert np.isfinite(hits.t).mean() > 0.5
        np.testing.assert_allclose(hits.t, expected.t, atol=1e-4)


@pytest.mark.skipif(ARCH == "cuda", reason="the GPU builds a BVH for each pose")
def test_movie_builds_one_bvh_for_all_poses(tmp_path, monkeypatch):
    build_bvhs = shape_cache.build_bvhs
    builds = []
    monkeypatch.setattr(shape_cache, "build_bvhs", lambda *a, **k: builds.append(1) or build_bvhs(*a, **k))
    scene = tairt.load(WAVE, animation="Wave", size=(8, 8))
    report = tairt.render_movie(scene, tmp_path, arch=ARCH, fps=6, outputs=("depth",))
    assert len({path.read_bytes() for path in report.files}) == 6
    assert len(builds) == 1


@pytest.mark.parametrize("is_retimed", [False, True])
def test_deformation_is_blurred_alike_in_a_render_and_in_a_serialized_task(tmp_path, is_retimed):
    model = tairt.load_model(create_stretching_square().write_file(tmp_path), animation=0)
    material = tairt.Unlit(color=0)
    scene = create_scene(model.with_materials(lambda *_: material), camera=create_front_camera(12, height=6))
    scene.animate(material, color=lambda time: 2 * time)
    if is_retimed:
        playing_model = scene.instances[0].shape
        scene.animate(scene.instances[0], shape=lambda time: model.get_pose(1 - time))
        scene.instances[0].material = playing_model.parts[0].material
    settings = tairt.Settings(integrator="whitted", samples=32, shutter=1, pixel_filter="box")
    color = tairt.Renderer(scene, ARCH).render(settings=settings, time=0.5).color
    np.testing.assert_allclose(color[:6, 5:7, 0].mean(axis=1), [1 / 8, 3 / 8, 5 / 8, 7 / 8, 1, 1], atol=0.1)

    serialized = SerializedTask(RenderTask(tmp_path / "a.png", scene, None, settings, time=0.5), AssetRegistry())
    task = deserialize_task(serialized.content, serialized.assets)
    assert np.array_equal(tairt.Renderer(task.scene, ARCH).render(settings=settings).color, color)


def test_all_frames_share_their_assets(tmp_path):
    scene = tairt.load(WAVE, animation=0)
    registry = AssetRegistry()
    tasks = [
        SerializedTask(RenderTask(tmp_path, scene, None, scene.settings, time=time), registry) for time in (0, 0.5)
    ]
    assert tasks[0].fingerprint != tasks[1].fingerprint
    assert max(len(task.content) for task in tasks) < 10_000
    assert tasks[0].assets.keys() == tasks[1].assets.keys() != set()


def test_frames_resume_unless_the_clip_has_changed(tmp_path):
    def render_frames(directory, end_height=3, **options):
        scene = tairt.load(create_stretching_square(end_height).write_file(tmp_path), animation=0, size=(8, 8))
        return tairt.render_movie(scene, tmp_path / directory, arch=ARCH, fps=4, outputs=("depth",), **options)

    expected = [path.read_bytes() for path in render_frames("complete").files]
    render_frames("resumed", frames=range(2, 4))
    report = render_frames("resumed")
    assert (report.reused, [path.read_bytes() for path in report.files]) == (2, expected)
    assert render_frames("resumed", end_height=2).reused == 0


def test_command_renders_the_named_clip_or_the_first(command, tmp_path):
    builder = create_stretching_square()
    builder.add_animation((0, "scale", [0, 0.5], [[1, 1, 1], [2, 2, 2]]), name="Grow")
    path = builder.write_file(tmp_path)
    assert command("render", path, *SMALL, "--fps", 4, "--animation", "Grow", "-o", "a.mp4")[::2] == (0, [])
    assert imageio_ffmpeg.count_frames_and_secs("a.mp4")[0] == 2
    status, _, (message,) = command("render", path, *SMALL, "--fps", 4, "-o", "a.mp4")
    assert (status, imageio_ffmpeg.count_frames_and_secs("a.mp4")[0]) == (0, 4)
    assert "--animation selects one of Stretch, Grow" in message
    assert "Stretch (1 s), Grow (0.5 s)" in command("info", path)[1]


def test_command_and_render_look_through_a_camera_of_the_file(command, tmp_path):
    builder = create_stretching_square()
    camera = builder.add_entry("cameras", type="orthographic", orthographic={"xmag": 2, "ymag": 2})
    builder.add_node(name="Front", camera=camera, translation=[0, 0, 5])
    path = builder.write_file(tmp_path)
    depth = tairt.render(path, "Front", arch=ARCH, size=(4, 4), outputs=("depth",)).depth
    assert (depth == 5).tolist() == np.pad(np.ones((2, 2), bool), 1).tolist()
    arguments = ("--camera", "Front", "--time", 1, "--outputs", "depth", "--depth-scale", 1, "--size", "4x4")
    assert command("render", path, *arguments, "-o", "a.png")[::2] == (0, [])
    assert read_integer_image("a.png")[:, 1].tolist() == [5, 5, 5, 0]
