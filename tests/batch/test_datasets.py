import pytest

import tairt
from tests.support.helpers import ARCH, create_icosphere


def render_views(directory, camera_names, **options):
    scene = tairt.in_studio(create_icosphere(), integrator="whitted", size=(16, 16))
    return tairt.render_views(scene, directory, dict.fromkeys(camera_names, scene.camera), arch=ARCH, **options)


@pytest.mark.parametrize("name", ["photo.png", "photo.depth.png", "transforms.json"])
def test_render_views_rejects_a_users_file_before_rendering(tmp_path, name):
    (tmp_path / name).write_text("user content")
    with pytest.raises(tairt.Error, match="did not write"):
        render_views(tmp_path, ["first", "photo"], outputs="color,depth")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["user content"]


@pytest.mark.parametrize("name", ["front.png", "transforms.json"])
def test_render_views_rejects_an_output_that_was_modified(tmp_path, name):
    render_views(tmp_path, ["front"])
    (tmp_path / name).write_text("user content")
    with pytest.raises(tairt.Error, match=f"{name}: this file was modified"):
        render_views(tmp_path, ["front"])
    assert (tmp_path / name).read_text() == "user content"


def test_render_views_replaces_its_own_files_and_reports_stale_ones(tmp_path):
    render_views(tmp_path, ["a", "b"], outputs="color,depth")
    with pytest.warns(tairt.Notice, match=r"3 of its files are from an earlier run, such as a\.depth\.png"):
        assert render_views(tmp_path, ["a"], samples=2).reused == 0


def test_render_views_rejects_a_camera_named_like_a_side_file(tmp_path):
    with pytest.raises(tairt.Error, match="two outputs have this path"):
        render_views(tmp_path, ["a", "a.depth"], outputs="color,depth")
