"""A skinned and morphed GLB model for the movies suite. With a `grid_size` of 32, it is assets/wave.glb."""

from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.inputs import create_terrain
from tairt.core.arrays import normalize_rows
from tairt.core.types import Array
from tairt.io.gltf.container import encode_container
from tairt.scene.mesh import compute_face_normals

JOINT_COUNT = 64
KEY_COUNT = 31
COMPONENT_TYPES = {"uint16": 5123, "uint32": 5125, "float32": 5126}
ACCESSOR_TYPES = {1: "SCALAR", 2: "VEC2", 3: "VEC3", 4: "VEC4", 16: "MAT4"}


def write_skinned_terrain(path: Path, grid_size: int) -> Path:
    """Write a terrain of `grid_size`² vertices with normals, UVs, four joints each and a morph target.

    In its clip of one second, a chain of joints along x undulates, and the morph target's weight rises and falls.
    """
    binary_chunk = bytearray()
    document: dict[str, Any] = {"asset": {"version": "2.0"}, "bufferViews": [], "accessors": []}

    def add_accessor(values: Array, dtype: str = "float32") -> int:
        array = values.reshape(len(values), -1).astype(dtype)
        index = len(document["accessors"])
        document["bufferViews"].append({"buffer": 0, "byteOffset": len(binary_chunk), "byteLength": array.nbytes})
        element_format = {"componentType": COMPONENT_TYPES[dtype], "type": ACCESSOR_TYPES[array.shape[1]]}
        value_range = {"min": array.min(axis=0).tolist(), "max": array.max(axis=0).tolist()}
        document["accessors"].append({"bufferView": index, "count": len(array), **element_format, **value_range})
        binary_chunk.extend(array.tobytes())
        return index

    mesh = create_terrain(grid_size)
    spacing = 2 / (JOINT_COUNT - 1)
    chain_positions = (mesh.vertices[:, :1] + 1) / spacing
    joints = np.clip(chain_positions.astype(int) - 1, 0, JOINT_COUNT - 4) + np.arange(4)
    weights = np.exp(-np.square(joints - chain_positions))
    normals = np.zeros_like(mesh.vertices)
    np.add.at(normals, mesh.faces, compute_face_normals(mesh.vertices, mesh.faces)[:, None])
    attributes = {
        "POSITION": add_accessor(mesh.vertices),
        "NORMAL": add_accessor(normalize_rows(normals)),
        "TEXCOORD_0": add_accessor(mesh.vertices[:, ::2]),
        "JOINTS_0": add_accessor(joints, "uint16"),
        "WEIGHTS_0": add_accessor(weights / weights.sum(axis=1, keepdims=True)),
    }
    target = {"POSITION": add_accessor(mesh.vertices * (0, 0.5, 0))}
    primitive = {"attributes": attributes, "indices": add_accessor(mesh.faces.ravel(), "uint32"), "targets": [target]}
    inverse_bind_columns = np.tile(np.eye(4), (JOINT_COUNT, 1, 1))
    inverse_bind_columns[:, 3, 0] = 1 - spacing * np.arange(JOINT_COUNT)
    nodes: list[dict[str, Any]] = [
        {"translation": [spacing if joint else -1, 0, 0], "children": [joint + 1]} for joint in range(JOINT_COUNT)
    ]
    del nodes[-1]["children"]

    times = np.linspace(0, 1, KEY_COUNT)
    half_angles = 0.03 * np.sin(2 * np.pi * times + 0.2 * np.arange(JOINT_COUNT)[:, None])
    rotations = np.stack([0 * half_angles, 0 * half_angles, np.sin(half_angles), np.cos(half_angles)], axis=-1)
    time_accessor = add_accessor(times)
    samplers = [
        {"input": time_accessor, "output": add_accessor(values)} for values in (*rotations, np.sin(np.pi * times))
    ]
    channels = [
        {"sampler": node, "target": {"node": node, "path": "rotation" if node < JOINT_COUNT else "weights"}}
        for node in range(JOINT_COUNT + 1)
    ]
    document |= {
        "meshes": [{"primitives": [primitive]}],
        "nodes": [*nodes, {"mesh": 0, "skin": 0}],
        "skins": [{"joints": list(range(JOINT_COUNT)), "inverseBindMatrices": add_accessor(inverse_bind_columns)}],
        "animations": [{"name": "Wave", "samplers": samplers, "channels": channels}],
        "buffers": [{"byteLength": len(binary_chunk)}],
    }
    path.write_bytes(encode_container(document, binary_chunk))
    return path
