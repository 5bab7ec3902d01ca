"""What a page receives: the images, their reproduction from the copied text, reloads, picks and downloads."""

import os
import shutil
import subprocess
import time
import tomllib
from pathlib import Path

import numpy as np
import pytest
import trimesh

import tairt
from tairt.core import timing
from tairt.viewer.view_renderer import ViewRenderer
from tests.support.helpers import ARCH, ASSETS, create_cube, read_integer_image
from tests.support.viewer_client import decode_image, wait_until

POSE = {"eye": [-3.123456789, 2.5, 4.25], "target": [0.1, -0.2, 0.05], "fov": 35}
# A path-traced scene with a floor, an environment and a light shares its kernels with the studio.
SCENE_TABLES = """
version = 1
[floor]
point = [0, -0.6, 0]
[environment]
source = 0.5
[[objects]]
mesh = { path = "box.ply" }
material = { roughness = 0.45 }
translation = { times = [0, 2], values = [[0, 0, 0], [1, 0, 0]] }
"""
SETTINGS_TABLE = '[settings]\nintegrator = "path"\nbackground = 1\n'
CAMERA_TABLES = {
    "look_at": "[camera]\neye = [3, 2, 5]\ntarget = [0, 0, 0]\n",
    "roll": "[camera]\neye = [3, 2, 5]\ntarget = [0, 0, 0]\nup = [0.4, 1, 0]\naperture = 0.3\n",
    "orthographic": "[camera]\neye = [3, 2, 5]\ntarget = [0, 0, 0]\northo_height = 3\n",
    "animated": "[camera]\neye = { times = [0, 2], values = [[3, 2, 5], [-3, 1, 5]] }\ntarget = [0, 0, 0]\n",
    "intrinsics": "[camera]\ntype = 'opencv'\nK = [[50, 0, 20], [0, 45, 18], [0, 0, 1]]\nsize = [48, 32]\n"
    "R = [[1, 0, 0], [0, -1, 0], [0, 0, -1]]\nt = [0, 0.5, 5]\n",
    "two cameras": "[cameras.front]\neye = [0, 1, 5]\ntarget = [0, 0, 0]\n"
    "[cameras.side]\neye = [5, 1, 0]\ntarget = [0, 0, 0]\nfov = 25\n",
}


def split_with_shell(command_line):
    """Return the arguments that a POSIX shell passes to `tairt`."""
    script = f"tairt() {{ printf '%s\\0' \"$@\"; }}; {command_line}"
    return subprocess.run(["sh", "-c", script], capture_output=True, text=True, check=True).stdout.split("\0")[:-1]


def take_rendered_image():
    """Read the only image in renders/, and remove that directory."""
    (path,) = Path("renders").glob("*.png")
    image = read_integer_image(path)
    shutil.rmtree("renders")
    return image


@pytest.fixture
def check_snippets(command):
    """Return a function that asserts that the command, the Python and the TOML of a client each render `expected`."""

    def check(client, expected, other_tables=""):
        snippets = client.view["snippets"]
        assert expected.std() > 5
        status, _, lines = command(*split_with_shell(snippets["command"]))
        assert status == 0
        assert not lines or client.view["values"]["output"] != "color"  # --color-by has a notice without color
        np.testing.assert_array_equal(take_rendered_image(), expected)

        exec(snippets["python"], {})
        np.testing.assert_array_equal(take_rendered_image(), expected)

        path = Path("meshes/copy.toml")
        path.write_text(other_tables + snippets["toml"])
        time_option = snippets["toml"].partition("# Render with ")[2].partition("\n")[0].split()
        assert command("render", path, *time_option)[0] == 0
        path.unlink()
        np.testing.assert_array_equal(take_rendered_image(), expected)

    return check


@pytest.fixture
def open_client(start_viewer, connect_client):
    """Return a function that starts a viewer, and returns a client that has received its first image."""

    def open_source(source, **options):
        viewer = start_viewer(source, **options)
        client = connect_client(viewer)
        client.viewer = viewer
        client.first_image = client.wait_for_image()
        return client

    return open_source


@pytest.fixture
def rendered_stages(monkeypatch):
    """The stages that viewers have started to render."""
    stages = []
    render_stage = ViewRenderer.render_stage

    def record_stage(renderer, view, stage, progress):
        stages.append(stage)
        return render_stage(renderer, view, stage, progress)

    monkeypatch.setattr(ViewRenderer, "render_stage", record_stage)
    return stages


def test_snippets_reproduce_each_change_of_a_model_view(open_client, check_snippets, model_path):
    client = open_client(model_path)
    check_snippets(client, client.first_image)
    previous_image = client.first_image
    for changes in (
        {"pose": POSE},
        {"light_azimuth": 120, "material": "plastic"},
        {"exposure": -0.5},
        {"pose": POSE | {"eye": [2, -3, 3]}, "light_azimuth": 0},
        {"size": [96, 64], "color_by": "heat", "colormap": "magma", "range": [-1, 1.5], "colorbar": True},
        {"transparent": True, "lighting": "overcast"},
        {"output": "depth"},
        {"output": "color", "color_by": "", "up": "-z"},
    ):
        image = client.render_changes(**changes)
        assert not np.array_equal(image, previous_image), changes
        check_snippets(client, image)
        previous_image = image


def test_snippets_carry_initial_options_and_quote_paths(open_client, check_snippets, model_path, tmp_path):
    path = model_path.rename(model_path.with_name('-it\'s "a" $(touch injected) `x` é;\n.ply'))
    options = {"color": "#d8453b", "background": (0.1, 0.2, 0.3), "samples": 3, "seed": 7, "curve": "filmic"}
    client = open_client(os.path.relpath(path), eye=(4, 1, 2), view=(-70, 10), unit=True, **options)
    np.testing.assert_allclose(client.viewer.camera.eye, (4, 1, 2))
    check_snippets(client, client.first_image)
    check_snippets(client, client.render_changes(pose=POSE))
    client = open_client(path, size=(96, 64), color_by="x,z", colorbar="-a\\b 'c' $d")
    check_snippets(client, client.first_image)
    assert not (tmp_path / "injected").exists()


def test_snippets_reproduce_a_view_from_straight_above(open_client, check_snippets, model_path):
    client = open_client(model_path, view=(30, 90))
    check_snippets(client, client.first_image)
    check_snippets(client, client.render_changes(pose=POSE | {"eye": [0, 5, 0], "target": [0, 0, 0]}))


@pytest.mark.parametrize("camera_type", CAMERA_TABLES)
def test_snippets_reproduce_a_scene_file_view(open_client, check_snippets, model_directory, camera_type):
    path = model_directory / "scene.toml"
    path.write_text(SCENE_TABLES + SETTINGS_TABLE + CAMERA_TABLES[camera_type])
    client = open_client(path, time=0.5, camera="side" if camera_type == "two cameras" else None)
    check_snippets(client, client.first_image, SCENE_TABLES)
    pose = client.view["values"]["pose"] | {"eye": POSE["eye"]}
    check_snippets(client, client.render_changes(pose=pose, time=1.25, exposure=0.3), SCENE_TABLES)


def test_gltf_plays_its_first_clip_and_snippets_carry_the_time(open_client, check_snippets, model_directory):
    client = open_client(ASSETS / "wave.glb", material="clay")
    assert client.view["duration"] > 0
    image = client.render_changes(time=0.4)
    assert not np.array_equal(image, client.first_image)
    check_snippets(client, image)
    client.render_changes(animation="")
    assert "time" not in client.view["values"]


def test_first_image_equals_the_default_render_and_reset_restores_it(open_client, model_path):
    client = open_client(model_path)
    expected = tairt.render(model_path, size=(48, 32), arch=ARCH).image()
    assert np.abs(client.first_image - expected).mean() < 0.1
    client.render_changes(pose=POSE)
    np.testing.assert_allclose(client.viewer.camera.eye, POSE["eye"], atol=1e-6)
    np.testing.assert_array_equal(client.render_changes(pose=None), client.first_image)


def test_moving_the_camera_shows_a_coarse_image_first_and_compiles_nothing(open_client, model_path):
    client = open_client(model_path, size=(240, 160), samples=2, color_by="z", colorbar=True)
    compile_seconds = timing.phase_seconds["compile"]
    for eye in ([3, 1, 2], [0.1, 0.1, 0.1], [0, -4, 1], [1e5, 2e5, 0]):
        client.update_view(pose=POSE | {"eye": eye})
        client.wait_for_message("frame")
    assert client.render_changes(pose=POSE).shape == (160, 240, 3)
    assert timing.phase_seconds["compile"] == compile_seconds
    client.render_changes(material="plastic")
    assert decode_image(client.stages[0]["content"]).shape[0] < 160
    assert (client.stages[0]["has_overlay"], client.stages[-1]["has_overlay"]) == (True, False)


def test_converged_or_closed_page_renders_nothing(start_viewer, connect_client, model_path, rendered_stages):
    viewer = start_viewer(model_path)
    time.sleep(0.3)
    assert not rendered_stages
    connect_client(viewer).wait_for_image()
    stage_count = len(rendered_stages)
    start_seconds = time.process_time()
    time.sleep(1)
    assert len(rendered_stages) == stage_count
    assert time.process_time() - start_seconds < 0.1


def test_closing_the_last_page_stops_a_long_render(start_viewer, model_path, connect_client, rendered_stages):
    viewer = start_viewer(model_path, samples=1 << 20, time_limit=1000)
    client = connect_client(viewer)
    client.wait_for_message("frame")
    wait_until(lambda: len(rendered_stages) == 2)
    client.close()
    assert viewer._worker.step_lock.acquire(timeout=60)
    viewer._worker.step_lock.release()
    assert len(rendered_stages) == 2


def test_slow_page_skips_frames_and_does_not_delay_another(open_client, connect_client, model_path):
    client = open_client(model_path)
    slow_client = connect_client(client.viewer, acknowledges_frames=False)
    for distance in (5, 6, 7):
        image = client.render_changes(pose=POSE | {"eye": [distance, 1, 1]})
    slow_client.update_view()
    assert len(slow_client.frames) == 2
    slow_client.send_message("acknowledge")
    slow_client.wait_for_message("frame")
    np.testing.assert_array_equal(slow_client.image, image)


def test_changed_file_is_reloaded_with_the_same_camera_even_after_an_error(open_client, model_path):
    client = open_client(model_path)
    client.render_changes(pose=POSE)
    camera = client.viewer.camera
    model_path.write_text("ply\nformat")
    assert "box.ply: the PLY header is truncated" in client.wait_for_error_status()
    client.send_message("download")
    assert "truncated" in client.wait_for_message("error")["message"]
    trimesh.creation.icosphere(1).export(model_path)
    client.wait_for_image()
    assert client.view["statistics"] == "80 triangles"
    np.testing.assert_array_equal(client.viewer.camera.world_from_camera, camera.world_from_camera)


def test_scene_file_follows_its_meshes_and_its_edited_camera(open_client, model_path):
    path = model_path.with_name("scene.toml")
    path.write_text(SCENE_TABLES + SETTINGS_TABLE + CAMERA_TABLES["look_at"])
    client = open_client(path)
    client.render_changes(pose=POSE)
    trimesh.creation.icosphere(1).export(model_path)
    client.wait_for_image()
    assert client.view["statistics"] == "80 triangles"
    np.testing.assert_allclose(client.viewer.camera.eye, POSE["eye"], atol=1e-6)
    path.write_text(path.read_text().replace("[3, 2, 5]", "[4, 2, 5]"))
    client.wait_for_image()
    np.testing.assert_array_equal(client.viewer.camera.eye, (4, 2, 5))


def test_directory_lists_new_files_and_recovers_from_an_option_that_a_file_lacks(open_client, model_directory):
    client = open_client(model_directory, color_by="heat", colormap="turbo")
    (model_directory / "more").mkdir()
    (model_directory / "more" / "scene.toml").write_text(
        SCENE_TABLES.replace("box.ply", "../box.ply") + SETTINGS_TABLE + CAMERA_TABLES["look_at"]
    )
    wait_until(lambda: client.receive_message() and len(client.view["choices"]["file"]) == 3)
    client.update_view(file="cone.stl")
    assert "unknown property 'heat'" in client.wait_for_error_status()
    client.render_changes(color_by="")
    client.render_changes(color_by="z", material="plastic", file="more/scene.toml")
    assert "material" not in client.view["values"]


def test_scene_is_not_modified_and_its_edits_are_shown(open_client):
    scene = tairt.in_studio(create_cube())
    camera = scene.camera
    client = open_client(scene)
    image = client.render_changes(pose=POSE)
    assert scene.camera is camera
    np.testing.assert_array_equal(image, tairt.render(scene, client.viewer.camera, arch=ARCH).image())
    snippets = client.view["snippets"]
    assert snippets.keys() == {"python", "toml"}
    copied_camera = tairt.Camera.look_at(**tomllib.loads(snippets["toml"])["camera"])
    np.testing.assert_array_equal(copied_camera.world_from_camera, client.viewer.camera.world_from_camera)

    with client.viewer.pause():
        scene.instances[0].transform = tairt.scale(0.5)
    edited_image = client.wait_for_image()
    assert not np.array_equal(edited_image, image)
    np.testing.assert_array_equal(edited_image, tairt.render(scene, client.viewer.camera, arch=ARCH).image())


def test_scene_without_a_camera_is_framed(start_viewer):
    scene = tairt.Scene()
    scene.add(create_cube(), transform=tairt.translate((100, 0, 0)))
    pixels, _ = start_viewer(scene).camera.project(create_cube().vertices + np.array([100, 0, 0]))
    assert ((pixels > 0) & (pixels < (48, 32))).all()
    assert not scene.cameras


def test_scene_opens_at_a_given_camera(start_viewer, model_path):
    camera = tairt.Camera.look_at((1, 2, 3), (0, 0, 0), size=(48, 32))
    assert start_viewer(tairt.in_studio(create_cube()), camera=camera).camera is camera
    with pytest.raises(tairt.Error, match="camera: expected a name"):
        start_viewer(model_path, camera=camera)


def test_model_object_gets_the_controls_of_the_studio(open_client):
    client = open_client([create_cube()])
    assert not np.array_equal(client.render_changes(material="plastic"), client.first_image)
    assert "tairt.in_studio(" in client.view["snippets"]["python"]


def test_pick_agrees_with_the_outputs(open_client):
    scene = tairt.in_studio(create_cube())
    scene.add(create_cube(), scene.flatten_instances().materials[0], tairt.translate((0.5, 0.5, 0.5)), 7, name="lid")
    client = open_client(scene)
    frame = tairt.render(scene, client.viewer.camera, outputs=("instance", "primitive", "position"), arch=ARCH)
    client.send_message("pick", x=25.5 / 48, y=12.5 / 32)
    hit = client.wait_for_message("pick")
    np.testing.assert_allclose(hit["position"], frame.position[12, 25], atol=1e-5)
    expected = {"Name": "lid", "Instance": "1", "Primitive": str(frame.primitive[12, 25]), "Label": "7"}
    assert expected.items() <= dict(hit["properties"]).items()
    client.send_message("pick", x=0, y=1)
    assert client.wait_for_message("pick")["position"] is None


def test_download_has_the_full_size_of_an_image_that_is_shown_reduced(open_client, model_path, monkeypatch):
    monkeypatch.setattr("tairt.viewer.refinement.MAX_DISPLAY_PIXEL_COUNT", 24 * 16)
    client = open_client(model_path, transparent=True)
    assert client.first_image.shape == (16, 24, 4)
    client.send_message("download")
    client.wait_for_message("status", phase="downloading")
    download = client.wait_for_message("download")
    assert download["file_name"] == "box.png"
    expected = tairt.render(model_path, size=(48, 32), transparent=True, arch=ARCH, **client.view["values"]["pose"])
    np.testing.assert_array_equal(decode_image(download["content"]), expected.image())
