import numpy as np
import pytest

import tairt
from tests.support.helpers import ARCH, create_icosphere, create_scene, create_square, read_integer_image
from tests.support.movie import FRAME_COUNT, compute_sphere_center, create_movie_scene
from tests.support.sample_files import SQUARE, encode_ply_sample
from tests.support.video_files import read_video_frames


def test_video_frames_show_the_animated_position(tmp_path):
    scene = create_movie_scene()
    tairt.render_movie(scene, tmp_path / "a.mp4", arch=ARCH, samples=8, shutter=1 / 60)
    frames = read_video_frames(tmp_path / "a.mp4")
    assert len(frames) == FRAME_COUNT
    assert [path.name for path in tmp_path.iterdir()] == ["a.mp4"]
    for index, frame in enumerate(frames):
        centroid = np.argwhere(frame[..., 1] > 128).mean(axis=0)[::-1]
        np.testing.assert_allclose(centroid, scene.camera.project(compute_sphere_center(index / 30))[0], atol=0.5)


def test_render_movie_equals_render_at_each_time_and_does_not_modify_the_scene(tmp_path):
    material = tairt.Phong()
    light = tairt.AmbientLight(1)
    model = tairt.in_studio(create_square(), material=material).instances[0].shape
    scene = create_scene(model, light)
    scene.duration = 0.1
    scene.animate(material, diffuse=lambda time: 0.2 + 5 * time)
    scene.animate(light, color=lambda time: 1 - time)
    scene.animate(scene.environment, source=lambda time: time)
    scene.animate(scene.instances[0], translation=lambda time: (9 * time, 0, 0))
    scene.animate_camera(eye=lambda time: (0, 9 * time, 5), target=(0, 0, 0), size=(16, 16))
    material.diffuse = 0.125  # differs from its track, so that restoring the time would not restore it

    def get_state(fraction=None):
        return scene.time, material.diffuse.tolist(), scene.instances[0].transform.tolist(), scene.camera

    expected_state = get_state()
    states = []
    options = {"samples": 4, "shutter": 0.02}
    report = tairt.render_movie(scene, tmp_path, arch=ARCH, progress=lambda _: states.append(get_state()), **options)
    assert [*states, get_state()] == [expected_state] * 4
    for index, path in enumerate(report.files):
        expected = tairt.Renderer(scene, ARCH).render(time=index / 30, **options).image()
        np.testing.assert_array_equal(read_integer_image(path), expected)


def test_render_movie_rejects_a_users_frame_before_rendering(tmp_path):
    (tmp_path / "frame_0003.png").write_text("user content")
    with pytest.raises(tairt.Error, match="did not write"):
        tairt.render_movie(create_movie_scene(), tmp_path, arch=ARCH)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["user content"]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("frames", {"format": "jpg", "transparent": True}, "no alpha channel"),
        ("a.mp4", {"transparent": True}, "one output without alpha"),
        ("a.mp4", {"outputs": "color,depth"}, "one output without alpha"),
        ("a.mp4", {"outputs": "depth", "depth_scale": 10}, "not to a video"),
        ("a.png", {}, "a movie needs"),
        ("frames", {"frames": range(3, 3)}, "is empty"),
    ],
)
def test_render_movie_rejects_invalid_options_and_creates_nothing(tmp_path, name, options, message):
    with pytest.raises(tairt.Error, match=message):
        tairt.render_movie(create_movie_scene(), tmp_path / name, arch=ARCH, **options)
    assert list(tmp_path.iterdir()) == []


def test_second_job_on_the_same_video_fails_and_the_first_completes(tmp_path):
    def start_second_job(fraction):
        with pytest.raises(tairt.Error, match="another job is rendering this video"):
            tairt.render_movie(create_movie_scene(), tmp_path / "a.mp4", arch=ARCH)

    tairt.render_movie(create_movie_scene(), tmp_path / "a.mp4", arch=ARCH, frames=range(3), progress=start_second_job)
    assert len(read_video_frames(tmp_path / "a.mp4")) == 3
    assert [path.name for path in tmp_path.iterdir()] == ["a.mp4"]


def test_static_region_does_not_flicker_when_denoised(tmp_path):
    scene = tairt.in_studio(create_icosphere(2, smooth=True), size=(96, 64))
    translation = tairt.Keyframes({0: (0, 0, 0), 0.1: (0, 0, 0.5)})
    scene.animate(scene.add(tairt.Sphere((1.5, -0.9, 0), 0.1)), translation=translation)
    paths = tairt.render_movie(scene, tmp_path, arch=ARCH).files
    difference = np.abs(read_integer_image(paths[0]) - read_integer_image(paths[2]))
    assert difference[:, :48].max() <= 2 < difference.max()


def test_sequence_uses_natural_order_and_one_framing_and_color_range(command, tmp_path):
    (tmp_path / "run").mkdir()
    for number, faces in ((2, [(0, 1, 2)]), (10, [(0, 1, 2, 3)])):
        vertices = np.add(SQUARE, (2 * number, 0, number / 9)).tolist()
        (tmp_path / "run" / f"frame_{number}.ply").write_bytes(encode_ply_sample(vertices, faces))
    options = "--sequence --color-by z --colormap gray --outputs albedo --view 0,0 --size 96x32 -o out".split()
    assert command("render", "run", *options)[0] == 0
    first, second = (read_integer_image(f"out/frame_000{index}.png")[..., 0] for index in range(2))
    assert (first.max(), second[:, :48].max(), second[:, 48:].max()) == (0, 0, 255)


def test_sequence_sorts_decimal_times_and_allows_an_empty_step(tmp_path):
    properties = "".join(f"property float {axis}\n" for axis in "xyz")
    for point_count, time in enumerate(("0.05", "0.1", "0.15", "0.2")):
        header = f"ply\nformat ascii 1.0\nelement vertex {point_count}\n{properties}end_header\n"
        (tmp_path / f"t_{time}.ply").write_text(header + "".join(f"{x} 0 0\n" for x in range(point_count)))
    scene = tairt.load_sequence(tmp_path, fps=1, radius=0.4, integrator="whitted", size=(32, 32))
    renderer = tairt.Renderer(scene, ARCH)
    assert [renderer.render(time=time, outputs="color,primitive").primitive.max() for time in range(4)] == [-1, 0, 1, 2]
