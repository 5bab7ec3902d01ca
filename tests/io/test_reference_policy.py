"""A model reads only files in its directory, in the parent of that, or in `asset_root`."""

import base64
import json

import numpy as np
import pytest

import tairt
from tairt.io.images import encode_image
from tairt.io.references import resolve_reference
from tests.support.sample_files import SQUARE, encode_gltf_sample, format_rows

PNG = encode_image(np.full((2, 2, 3), 200, np.uint8), ".png")
OBJ_GEOMETRY = f"{format_rows('v', SQUARE)}vt 0 0\nusemtl surface\nf 1/1 2/1 3/1\n"
PLY = """ply
format ascii 1.0
comment TextureFile {}
element vertex 3
property float x
property float y
property float z
property float s
property float t
element face 1
property list uchar int vertex_indices
end_header
0 0 0 0 0
1 0 0 1 0
0 1 0 0 1
3 0 1 2
"""


@pytest.fixture
def model_directory(tmp_path, monkeypatch):
    """Create `downloads/model`, with `image.png` in `downloads/images` and in `outside`."""
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("downloads/images", "outside"):
        (tmp_path / name).mkdir(parents=True)
        (tmp_path / name / "image.png").write_bytes(PNG)
    (tmp_path / "downloads/model").mkdir()
    return tmp_path / "downloads/model"


def write_textured_model(directory, suffix, reference):
    path = directory / f"model{suffix}"
    if suffix == ".obj":
        (directory / "model.mtl").write_text(f"newmtl surface\nmap_Kd {reference}\n")
        path.write_text(f"mtllib model.mtl\n{OBJ_GEOMETRY}")
    elif suffix == ".ply":
        path.write_text(PLY.format(reference))
    else:
        document = json.loads(encode_gltf_sample(images=[{"uri": reference}], textures=[{"source": 0}]))
        document["materials"] = [{"pbrMetallicRoughness": {"baseColorTexture": {"index": 0}}}]
        document["meshes"][0]["primitives"][0]["material"] = 0
        path.write_text(json.dumps(document))
    return path


def has_texture(path, **options):
    material = tairt.load_model(path, **options).parts[0].material
    return material is not None and material.texture is not None


@pytest.mark.parametrize("suffix", [".obj", ".ply", ".gltf"])
def test_texture_below_the_parent_directory_is_read(model_directory, suffix):
    assert has_texture(write_textured_model(model_directory, suffix, "../images/image.png"))


@pytest.mark.parametrize("reference", ["../../outside/image.png", "..\\..\\OUTSIDE\\image.png", "{}", "link.png"])
@pytest.mark.parametrize("suffix", [".obj", ".ply", ".gltf"])
def test_outside_texture_is_read_only_with_asset_root(tmp_path, model_directory, suffix, reference):
    (model_directory / "link.png").symlink_to(tmp_path / "outside/image.png")
    path = write_textured_model(model_directory, suffix, reference.format(tmp_path / "outside/image.png"))
    with pytest.warns(tairt.Notice, match="--asset-root or asset_root="):
        assert not has_texture(path)
    assert has_texture(path, asset_root=tmp_path / "outside")


def test_outside_material_library_is_read_only_with_asset_root(tmp_path, model_directory):
    (tmp_path / "outside/model.mtl").write_text("newmtl surface\nmap_Kd image.png\n")
    path = model_directory / "model.obj"
    path.write_text(f"mtllib ../../outside/model.mtl\n{OBJ_GEOMETRY}")
    with pytest.warns(tairt.Notice, match="material library"):
        assert tairt.load_model(path).parts[0].material is None
    assert has_texture(path, asset_root=tmp_path)


def test_linked_directory_is_resolved_before_the_check(tmp_path, model_directory):
    (model_directory / "materials").symlink_to(tmp_path / "outside")
    with pytest.warns(tairt.Notice, match="asset_root"):
        assert not has_texture(write_textured_model(model_directory, ".obj", "materials/image.png"))


def test_outside_buffer_is_read_only_with_asset_root(tmp_path, model_directory):
    document = json.loads(encode_gltf_sample())
    (tmp_path / "outside/data.bin").write_bytes(base64.b64decode(document["buffers"][0]["uri"].partition(",")[2]))
    (model_directory / "link.bin").symlink_to(tmp_path / "outside/data.bin")
    document["buffers"][0]["uri"] = "link.bin"
    path = model_directory / "model.gltf"
    path.write_text(json.dumps(document))
    with pytest.raises(tairt.Error, match=r"link\.bin.*--asset-root"):
        tairt.load_mesh(path)
    assert len(tairt.load_mesh(path, asset_root=tmp_path).faces) > 0


def test_parent_is_not_permitted_if_it_is_the_home_directory(model_directory, monkeypatch):
    monkeypatch.setenv("HOME", str(model_directory.parent))
    with pytest.raises(tairt.Error, match="asset_root"):
        resolve_reference(model_directory, "../images/image.png", "texture")
    (model_directory / "near.png").write_bytes(PNG)
    assert resolve_reference(model_directory, "near.png", "texture") == model_directory / "near.png"


def test_parent_gives_no_access_to_a_home_directory_below_it(model_directory, monkeypatch):
    monkeypatch.setenv("HOME", str(model_directory.parent / "images"))
    with pytest.raises(tairt.Error, match="asset_root"):
        resolve_reference(model_directory, "../images/image.png", "texture")


def test_parent_is_not_permitted_if_it_is_the_root_directory(tmp_path, model_directory):
    with pytest.raises(tairt.Error, match="asset_root"):
        resolve_reference(tmp_path.parents[-1] / "nonexistent", str(tmp_path / "outside/image.png"), "texture")


def test_permitted_match_is_used_instead_of_an_outside_one(tmp_path, model_directory):
    (model_directory / "image.png").write_bytes(PNG)
    path = resolve_reference(model_directory, str(tmp_path / "outside/image.png"), "texture")
    assert path == model_directory / "image.png"


@pytest.mark.parametrize("reference", ["", "a\0b", "a" * 5000, "a/" * 5000], ids=["empty", "nul", "long", "deep"])
def test_invalid_reference_is_missing(model_directory, reference):
    with pytest.raises(tairt.Error, match="is missing"):
        resolve_reference(model_directory, reference, "texture")


def test_asset_root_must_be_a_directory(tmp_path, model_directory):
    with pytest.raises(tairt.Error, match=r"asset_root: .*absent: no such directory"):
        tairt.load_model(write_textured_model(model_directory, ".ply", "a.png"), asset_root=tmp_path / "absent")
