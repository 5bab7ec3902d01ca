"""`tairt render` replaces only the files that the user named and its own unchanged outputs."""

import json
from pathlib import Path

import imageio.v3 as iio
import pytest

from tests.support.sample_files import IMAGE

FAST_OPTIONS = ("--integrator", "whitted", "--size", "16x16")
TRIANGLE_OBJ = "v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n"
TRIANGLE_GLTF = {
    "asset": {"version": "2.0"},
    "scenes": [{"nodes": [0]}],
    "nodes": [{"mesh": 0}],
    "meshes": [{"primitives": [{"attributes": {"POSITION": 0}, "material": 0}]}],
    "accessors": [{"bufferView": 0, "componentType": 5126, "count": 3, "type": "VEC3"}],
    "bufferViews": [{"buffer": 0, "byteLength": 36}],
    "buffers": [{"byteLength": 36, "uri": "data:;base64,AAAAAAAAAAAAAAAAAACAPwAAAAAAAAAAAAAAAAAAgD8AAAAA"}],
    "materials": [{"occlusionTexture": {"index": 0}}],
    "textures": [{"source": 0}],
    "images": [{"uri": "occluded.png"}],
}


@pytest.fixture(autouse=True)
def write_models(tmp_path):
    """Write models whose textures tairt does not decode, and one without a texture."""
    (tmp_path / "plain.obj").write_text(TRIANGLE_OBJ)
    (tmp_path / "bump.obj").write_text(TRIANGLE_OBJ)
    (tmp_path / "part.obj").write_text(f"mtllib part.mtl\nusemtl bumpy\n{TRIANGLE_OBJ}")
    (tmp_path / "part.mtl").write_text("newmtl bumpy\nmap_Bump bump.png\n")
    (tmp_path / "occluded.gltf").write_text(json.dumps(TRIANGLE_GLTF))
    for name in ("bump.png", "occluded.png"):
        iio.imwrite(tmp_path / name, IMAGE)


def read_files(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


def assert_rejected(command, arguments, message):
    expected_files = read_files(Path())
    status, _, errors = command("render", *arguments.split(), *FAST_OPTIONS)
    assert status == 1
    assert message in errors[-1]
    assert read_files(Path()) == expected_files


@pytest.mark.parametrize(
    "arguments",
    [
        "part.obj -o bump.png",
        "occluded.gltf -o ./",
        "bump.obj part.obj -o ./",
        "plain.obj part.obj --sheet bump.png",
    ],
)
def test_referenced_texture_is_not_replaced(command, arguments):
    assert_rejected(command, arguments, "it is an input")


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        ("plain.obj", "renders/plain.png"),
        ("plain.obj --turntable 2", "renders/plain.mp4"),
        ("plain.obj --turntable 2 -o frames/", "frames/frame_0001.png"),
        ("plain.obj --views 1 -o views/", "views/transforms.json"),
        ("plain.obj --outputs color,depth -o out/a.jpg", "out/a.depth.jpg"),
        ("plain.obj bump.obj --format exr -o batch/", "batch/bump.exr"),
    ],
)
def test_derived_output_replaces_only_its_own_unchanged_file(command, arguments, name):
    path = Path(name)
    path.parent.mkdir()
    path.write_text("user content")
    assert_rejected(command, arguments, f"{name}: tairt did not write")

    path.unlink()
    contents = set()
    for size in ("16x16", "8x8"):
        assert command("render", *arguments.split(), *FAST_OPTIONS, "--size", size)[0] == 0
        contents.add(path.read_bytes())
    assert len(contents) == 2

    path.write_text("user content")
    assert_rejected(command, arguments, f"{name}: this file was modified")


@pytest.mark.parametrize("arguments", ["-o out/a.png", "--turntable 2 -o out/a.mp4"])
def test_named_output_is_replaced_and_leaves_no_other_file(command, arguments):
    path = Path(arguments.split()[-1])
    path.parent.mkdir()
    path.write_text("user content")
    assert command("render", "plain.obj", *arguments.split(), *FAST_OPTIONS)[0] == 0
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() != b"user content"


def test_contact_sheet_cannot_have_the_path_of_an_image(command):
    assert_rejected(command, "plain.obj bump.obj --sheet batch/plain.png -o batch/", "two outputs have this path")
