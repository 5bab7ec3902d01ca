"""Small model files, encoded without tairt's writers."""

import base64
import json
import struct

import imageio.v3 as iio
import numpy as np

# A concave L-shaped polygon of area 3. A triangle fan from its first vertex would have the area 4.
L_SHAPE_VERTICES = [(2, 1, 0), (1, 1, 0), (1, 2, 0), (0, 2, 0), (0, 0, 0), (2, 0, 0)]
SQUARE = [(-1, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0)]
UV = [(0, 0), (1, 0), (1, 1), (0, 1)]
IMAGE = np.array([[(255, 0, 0), (0, 200, 0)], [(0, 0, 150), (90, 90, 90)]], np.uint8)


def encode_ply_sample(vertices, polygons, encoding="ascii", comment="comment made by a test"):
    """Return the bytes of a PLY file. A vertex is (x, y, z) or (x, y, z, s, t). Each face has a color."""
    header = ["ply", f"format {encoding} 1.0", comment, f"element vertex {len(vertices)}"]
    header += [f"property float {name}" for name in "xyzst"[: len(vertices[0])]]
    header += [f"element face {len(polygons)}", "property list uchar int vertex_indices"]
    header += [f"property uchar {name}" for name in ("red", "green", "blue")] + ["end_header\n"]
    # Each record is a struct format and its values.
    records = [("f" * len(vertex), vertex) for vertex in vertices]
    for face_index, polygon in enumerate(polygons):
        records.append((f"B{len(polygon)}i3B", (len(polygon), *polygon, 255 * (face_index % 2), 255, 0)))
    if encoding == "ascii":
        body = "".join(" ".join(map(str, values)) + "\n" for _, values in records).encode()
    else:
        byte_order = ">" if encoding == "binary_big_endian" else "<"
        body = b"".join(struct.pack(byte_order + record_format, *values) for record_format, values in records)
    return "\n".join(header).encode() + body


def format_rows(keyword, records):
    """Return one OBJ statement per record."""
    return "".join(f"{keyword} {' '.join(map(str, values))}\n" for values in records)


def encode_gltf_sample(vertices=SQUARE, mode=6, material=None, nodes=({"mesh": 0},), **properties):
    """Return the bytes of a glTF file with one primitive of four vertices. `properties` replace top-level ones."""
    buffer = np.array(vertices, "<f4").tobytes() + (np.array(UV) * (1, -1) + (0, 1)).astype("<f4").tobytes()
    png = base64.b64encode(iio.imwrite("<bytes>", IMAGE, extension=".png")).decode()
    primitive = {"mode": mode, "attributes": {"POSITION": 0, "TEXCOORD_0": 1}} | ({"material": 0} if material else {})
    return json.dumps({
        "asset": {"version": "2.0"},
        "buffers": [{"byteLength": len(buffer), "uri": "data:;base64," + base64.b64encode(buffer).decode()}],
        "bufferViews": [{"buffer": 0, "byteLength": len(buffer)}],
        "accessors": [
            {"bufferView": 0, "componentType": 5126, "count": 4, "type": "VEC3"},
            {"bufferView": 0, "byteOffset": 48, "componentType": 5126, "count": 4, "type": "VEC2"},
        ],
        "images": [{"uri": "data:image/png;base64," + png}],
        "textures": [{"source": 0}],
        "materials": [material or {}],
        "meshes": [{"primitives": [primitive]}],
        "nodes": list(nodes),
        "scenes": [{"nodes": [0]}],
    } | properties).encode()  # fmt: skip


def write_textured_squares(directory):
    """Write the same textured square as OBJ, PLY and glTF into `directory`, and return the three paths."""
    iio.imwrite(directory / "my texture.png", IMAGE)
    (directory / "my lib.mtl").write_text("newmtl skin\nKd 1 1 1\nmap_Kd -bm 1 C:\\Users\\someone\\My Texture.PNG\n")
    vertices = [(*position, *uv) for position, uv in zip(SQUARE, UV, strict=True)]
    obj = f"mtllib my lib.mtl\n{format_rows('v', SQUARE)}{format_rows('vt', UV)}usemtl skin\nf 1/1 2/2 3/3 4/4\n"
    contents = {
        "square.obj": obj.encode(),
        "square.ply": encode_ply_sample(vertices, [(0, 1, 2, 3)], comment="comment TextureFile my texture.png"),
        "square.gltf": encode_gltf_sample(material={"pbrMetallicRoughness": {"baseColorTexture": {"index": 0}}}),
    }
    for name, content in contents.items():
        (directory / name).write_bytes(content)
    return [directory / name for name in contents]
