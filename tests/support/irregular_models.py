"""Model files with features or defects that exporters produce, and functions to write such files."""

import struct

import numpy as np

from tests.support.sample_files import SQUARE, format_rows

XYZ = "float x,float y,float z"
RGB = "uchar red,uchar green,uchar blue"
INDICES = "list uchar int vertex_indices"
SQUARE_ROWS = format_rows("", SQUARE)
SQUARE_OBJ = format_rows("v", SQUARE)


def format_ply(elements, body, encoding="ascii", comment="comment test"):
    """Return a PLY header and `body`. `elements` maps "name count" to comma-separated properties."""
    lines = ["ply", f"format {encoding} 1.0", comment]
    for element, properties in elements.items():
        lines += [f"element {element}", *(f"property {text}" for text in properties.split(","))]
    return "\n".join([*lines, "end_header\n"]).encode() + (body.encode() if isinstance(body, str) else body)


def encode_binary_stl(attributes, declared_count=None, header=b""):
    """Return one triangle of area 2 for each of `attributes`, at z = 0, 1, 2 and so on."""
    records = [
        struct.pack("<12fH", 0, 0, 1, *np.add(SQUARE[:3], (0, 0, z)).ravel(), attribute)
        for z, attribute in enumerate(attributes)
    ]
    count = len(records) if declared_count is None else declared_count
    return header.ljust(80) + struct.pack("<I", count) + b"".join(records)


def format_facet(vertices):
    return f"facet normal 0 0 1\nouter loop\n{format_rows('vertex', vertices)}endloop\nendfacet\n"


IRREGULAR_MODELS = {
    "attributes.obj": "v 0 0 0 1 0 0\nv 1 0 0\nv 1 1 0 1\nv 0 1 0\nvt 0\nvt 1 1\nvn 0 0 1\nvn -1.#IND 0 0\n"
    "usemtl a #1\nf 1/1/1 2/2/1 3/1/2\nusemtl b\nf -4/2 -2/1 -1/-1\nf 1 2\n",
    "strips.ply": format_ply(
        {"vertex 4": XYZ, "tristrips 1": f"list int int vertex_indices,{RGB}"}, SQUARE_ROWS + "5 0 1 3 2 -1 255 0 0\n"
    ),
    "multi_texture.ply": format_ply(
        {
            "vertex 4": XYZ,
            "face 2": INDICES,
            "multi_texture_vertex 3": "uchar tx,float u,float v",
            "multi_texture_face 1": "uchar tx,uint tn,list uchar int texture_vertex_indices",
        },
        SQUARE_ROWS + "3 0 2 3\n3 0 1 2\n0 0.5 0\n0 1 0\n0 1 1\n0 1 3 0 1 2\n",
        comment="comment TextureFile my texture.png",
    ),
    "splat.ply": format_ply(
        {"vertex 1": f"{XYZ},float f_dc_0,float f_dc_1,float f_dc_2,float opacity"}, "0 0 0 1.773 -1.773 0 4\n"
    ),
    "colors.off": f"OFF\n4 3 0\n{SQUARE_ROWS}3 0 1 2 255 0 0\n3 0 2 3 0.0 1.0 0.0\n4 0 1 2 3\n",
    "quads.stl": f"solid vertex 1\n{format_facet(SQUARE) * 3}endsolid vertex 1\n",
    "colors.stl": encode_binary_stl([0x001F, 0x7C00, 0x8000], header=b"COLOR=\0\xff\0\xff"),
}
