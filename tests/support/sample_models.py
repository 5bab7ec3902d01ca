"""Model files with known geometry, and functions to write and render them."""

import struct
from typing import NamedTuple

import numpy as np

import tairt
from tests.support.helpers import ARCH, create_front_camera
from tests.support.sample_files import L_SHAPE_VERTICES, SQUARE, UV, encode_gltf_sample, encode_ply_sample, format_rows


class SampleModel(NamedTuple):
    content: str | bytes
    triangle_count: int
    area: float


PYRAMID_VERTICES = [*SQUARE, (0, 0, 1)]
PYRAMID_POLYGONS = [(0, 1, 4), (3, 2, 1, 0), (1, 2, 4), (2, 3, 4), (3, 0, 4)]
PYRAMID_AREA = 4 + 4 * np.sqrt(2)
DART_VERTICES = [(0, 0, 0), (2, 1, 0), (4, 0, 0), (2, 3, 0)]  # A concave quad.
POINTS_OBJ = format_rows("v", PYRAMID_VERTICES)
STL_VERTEX_ROWS = format_rows("vertex", SQUARE[:3])
# The solid's name consists of STL keywords.
ASCII_STL = f"solid vertex normal\nfacet normal 0 0 1\nouter loop\n{STL_VERTEX_ROWS}endloop\nendfacet\nendsolid\n"
SAMPLE_MODELS = {
    "negative_indices.obj": SampleModel(
        format_rows("v", SQUARE) + "f -4 -3 -2 -1\n" + format_rows("v", np.multiply(SQUARE, 2)) + "f -4 -3 -2\n", 3, 12
    ),
    "concave.obj": SampleModel(
        format_rows("v", L_SHAPE_VERTICES) + "vn 0 0 1\nf 1//1 2//1 3//1 \\\n 4//1 5//1 6//1\n", 4, 3
    ),
    "concave_quad.obj": SampleModel(format_rows("v", DART_VERTICES) + "f 1 2 3 4\n", 2, 4),
    "irregular_syntax.obj": SampleModel(
        format_rows("  v\t", SQUARE) + format_rows("vt", UV) + "f 1/1 2/2 3/3 # usemtl x\nF 1// 3// 4//\nl 1 2\n", 2, 4
    ),
    "concave.ply": SampleModel(encode_ply_sample(L_SHAPE_VERTICES, [range(6)]).decode(), 4, 3),
    "ascii.ply": SampleModel(encode_ply_sample(PYRAMID_VERTICES, PYRAMID_POLYGONS).decode(), 6, PYRAMID_AREA),
    "little_endian.ply": SampleModel(
        encode_ply_sample(PYRAMID_VERTICES, PYRAMID_POLYGONS, "binary_little_endian"), 6, PYRAMID_AREA
    ),
    "big_endian.ply": SampleModel(
        encode_ply_sample(PYRAMID_VERTICES, PYRAMID_POLYGONS, "binary_big_endian") + b"\n", 6, PYRAMID_AREA
    ),
    "concave.off": SampleModel(
        "OFF # a comment\n6 1 0\n" + format_rows("", L_SHAPE_VERTICES) + "6 0 1 2 3 4 5 255 0 0\n", 4, 3
    ),
    "ascii.stl": SampleModel(ASCII_STL, 1, 2),
    "binary.stl": SampleModel(b"solid".ljust(80) + struct.pack("<I12fH", 1, 0, 0, 1, *np.ravel(SQUARE[:3]), 0), 1, 2),
    "fan.gltf": SampleModel(encode_gltf_sample().decode(), 2, 4),
    "strip.gltf": SampleModel(encode_gltf_sample([SQUARE[index] for index in (0, 1, 3, 2)], mode=5).decode(), 2, 4),
}


def write_file(path, content):
    """Write text or bytes without newline translation, and return `path`."""
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def render_unlit(model_path, resolution):
    """Render the colors of a model for x and y in [-1, 1], as sRGB integers (resolution, resolution, 3)."""
    scene = tairt.load(model_path, material="unlit", integrator="whitted")
    return tairt.Renderer(scene, ARCH).render(create_front_camera(resolution)).image().astype(int)
