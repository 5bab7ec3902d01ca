"""Loading any file returns a scene or raises a one-line `tairt.Error`."""

import json
import os
import re

import numpy as np
import OpenImageIO as oiio
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tairt
from tairt.io.images import read_image
from tests.support.irregular_models import IRREGULAR_MODELS
from tests.support.sample_files import encode_gltf_sample, write_textured_squares
from tests.support.sample_models import SAMPLE_MODELS, write_file
from tests.support.sample_scenes import CENG_SCENE, TOML_SCENE

pytestmark = pytest.mark.filterwarnings("ignore::tairt.Notice", "error::RuntimeWarning")

EXAMPLE_COUNT = int(os.environ.get("TAIRT_FUZZ", 120))
# These match a word, a number, a string, list or table, a line, one byte, and nine bytes.
SPAN_PATTERNS = [rb"[-\w.]+", rb"-?[\d.]+", rb'"[^"]*"|\[[^][]*\]|{[^{}]*}', rb".*\n", rb"(?s).", rb"(?s).{9}"]
REPLACEMENT_TOKENS = (
    b'0 -1 3 2.5 1e30 1e300 1e-300 99999999999 nan inf x "" "a" [] [1] [[1,2],[3]] [0,0,0] {} '
    b"{times=[0],values=[1]} true null / - # -1.#IND \\ \n"
).split(b" ")
CENG_DOCUMENT = {
    "Scene": {
        "Camera": {"Position": "0 0 5", "Gaze": "0 0 -1", "Up": "0 1 0", "FovY": 90, "ImageResolution": [5, 5]},
        "Materials": {"Material": [{"_id": "1", "_type": "dielectric", "RefractionIndex": "1.5"}]},
        "VertexData": "0 0 0",
        "Objects": {"Sphere": {"Material": "1", "Center": "1", "Radius": "2"}},
    }
}
SEED_FILES = {
    **{name: model.content for name, model in SAMPLE_MODELS.items()},
    **IRREGULAR_MODELS,
    "scene.xml": CENG_SCENE,
    "scene.json": json.dumps(CENG_DOCUMENT),
    "scene.toml": TOML_SCENE,
    "textured.gltf": encode_gltf_sample(
        material={"pbrMetallicRoughness": {"baseColorTexture": {"index": 0}}, "alphaMode": "MASK"}
    ),
}
SEED_MTL = "newmtl skin\nKd 1 1 1\nNs 9\nd 0.5\nNi 1.2\nmap_Kd -s 2 2 -clamp on my texture.png\nbump -bm 2 b.png\n"


@st.composite
def mutate_content(draw, content):
    """Replace, duplicate or delete up to three spans of `content`, or truncate it."""
    content = content.encode() if isinstance(content, str) else content
    for _ in range(draw(st.integers(1, 3))):
        pattern = draw(st.sampled_from(SPAN_PATTERNS))
        if spans := [match.span() for match in re.finditer(pattern, content)]:
            start, end = spans[draw(st.integers(0, 10**6)) % len(spans)]
            replacements = [b"", content[start:end] * 2, None, *REPLACEMENT_TOKENS]
            replacement = draw(st.sampled_from(replacements) | st.binary(max_size=4))
            content = content[:start] if replacement is None else content[:start] + replacement + content[end:]
    return content


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    path = tmp_path_factory.mktemp("fuzz")
    write_textured_squares(path)
    return path


def assert_loads_or_raises_error(path):
    try:
        scene = tairt.load(path)
        scene.set_time(0.7)
        assert isinstance(scene.camera, tairt.Camera)
    except tairt.Error as error:
        assert len(str(error).splitlines()) == 1


@pytest.mark.parametrize("name", SEED_FILES)
@settings(max_examples=EXAMPLE_COUNT)
@given(data=st.data())
def test_mutated_file_loads_or_raises_error(directory, name, data):
    assert_loads_or_raises_error(write_file(directory / name, data.draw(mutate_content(SEED_FILES[name]))))


@settings(max_examples=EXAMPLE_COUNT)
@given(content=mutate_content(SEED_MTL))
def test_mutated_material_library_loads_or_raises_error(directory, content):
    write_file(directory / "my lib.mtl", content)
    assert_loads_or_raises_error(directory / "square.obj")


@pytest.mark.parametrize("name", ["image.exr", "image.hdr", "image.tif"])
@settings(max_examples=EXAMPLE_COUNT // 2)
@given(data=st.data())
def test_mutated_float_image_loads_or_raises_error(directory, name, data):
    path = directory / name
    assert oiio.ImageBuf(np.ones((2, 4, 3), np.float32)).write(str(path))
    content = re.sub(rb"\d{4}:\d\d:\d\d \d\d:\d\d:\d\d", b"1970:01:01 00:00:00", path.read_bytes())
    try:
        assert read_image(write_file(path, data.draw(mutate_content(content)))).min() >= 0
    except tairt.Error as error:
        assert len(str(error).splitlines()) == 1
