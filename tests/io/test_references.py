"""A file that a model refers to is an input, whether or not tairt reads it."""

import gzip
import struct

import pytest

import tairt
from tairt.core.input_files import is_input, track_inputs
from tairt.io.models.load import register_model_references
from tests.support.sample_files import SQUARE, encode_gltf_sample, encode_ply_sample, format_rows

MTL = """newmtl used
newmtl unused
map_Bump -bm 0.5 first.png
refl -type sphere textures\\SECOND.png
"""
OBJ = f"mtllib model.mtl\n{format_rows('v', SQUARE)}usemtl used\nf 1 2 3\n".encode()
PLY = encode_ply_sample(SQUARE, [(0, 1, 2)], comment="comment TextureFile first.png\ncomment TextureFile second.png")
GLTF = encode_gltf_sample(images=[{"uri": "first.png"}, {"uri": "s%65cond.png"}])
MODELS = {
    "model.obj": OBJ,
    "model.obj.gz": gzip.compress(OBJ),
    "model.ply": PLY,
    "model.ply.gz": gzip.compress(PLY),
    "model.gltf": GLTF,
    "model.glb": struct.pack("<4sIII4s", b"glTF", 2, 20 + len(GLTF), len(GLTF), b"JSON") + GLTF,
}


@pytest.fixture
def image_paths(tmp_path):
    """Create two referenced files and an unreferenced one. None of them is a valid image."""
    paths = [tmp_path / name for name in ("first.png", "second.png", "unreferenced.png")]
    for path in paths:
        path.write_text("not an image")
    return paths


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("register_references", [tairt.load_model, register_model_references])
@pytest.mark.parametrize("name", MODELS)
def test_unread_images_of_a_model_are_inputs(tmp_path, image_paths, name, register_references):
    (tmp_path / "model.mtl").write_text(MTL)
    (tmp_path / name).write_bytes(MODELS[name])
    with track_inputs():
        register_references(tmp_path / name)
        assert is_input(tmp_path / name)
        assert is_input(tmp_path / "model.mtl") == (".obj" in name)
        assert [is_input(path) for path in image_paths] == [True, True, False]


@pytest.mark.parametrize("content", [None, b"", b"glTF", b"[1]", b"\x1f\x8b\0"])
@pytest.mark.parametrize("name", MODELS)
def test_register_model_references_accepts_missing_and_invalid_models(tmp_path, name, content):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with track_inputs():
        register_model_references(tmp_path / name)
        assert is_input(tmp_path / name)
