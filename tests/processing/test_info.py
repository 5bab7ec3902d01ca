import json

import pytest

from tests.support.sample_files import encode_ply_sample, write_textured_squares
from tests.support.sample_materials import write_gltf_with_scene_data
from tests.support.sample_models import PYRAMID_AREA, PYRAMID_POLYGONS, PYRAMID_VERTICES, write_file


def test_info_prints_all_statistics_as_json(command, tmp_path):
    write_file(tmp_path / "a.ply", encode_ply_sample(PYRAMID_VERTICES, [*PYRAMID_POLYGONS, (0, 0, 0)]))
    _, stdout, _ = command("info", "a.ply", "--json")
    assert json.loads(stdout) == {
        "triangles": 7,
        "points": 0,
        "area": pytest.approx(PYRAMID_AREA),
        "bounds": [[-1, -1, 0], [1, 1, 1]],
        "materials": 0,
        "textures": 0,
        "closed": True,
        "degenerate_faces": 1,
    }


def test_info_prints_a_table_for_an_open_textured_model(command, tmp_path):
    _, stdout, _ = command("info", write_textured_squares(tmp_path)[0])
    assert " ".join(stdout.split()).endswith("materials 1 textures 1 closed no degenerate faces 0")


def test_info_lists_the_clips_cameras_lights_and_variants(command, tmp_path):
    path = write_gltf_with_scene_data(tmp_path)
    assert json.loads(command("info", path, "--json")[1])["animations"] == {"Walk": 1}
    assert " ".join(command("info", path)[1].split()).endswith("Walk (1 s) cameras Front lights Lamp variants Red")
