"""Builds glTF files from arrays."""

import base64
import json

import numpy as np

SQUARE_VERTICES = np.array([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]], float)
SQUARE_INDICES = [0, 1, 2, 0, 2, 3]
COMPONENT_TYPES = {"int8": 5120, "uint8": 5121, "int16": 5122, "uint16": 5123, "uint32": 5125, "float32": 5126}
ACCESSOR_TYPES = {1: "SCALAR", 2: "VEC2", 3: "VEC3", 4: "VEC4", 16: "MAT4"}


def make_z_rotation(degrees):
    """Return the quaternion (x, y, z, w) of a rotation about +z."""
    return [0, 0, np.sin(np.radians(degrees) / 2), np.cos(np.radians(degrees) / 2)]


class GltfBuilder:
    """Each `add_` method appends to an array of `document`, and returns the index of the new entry."""

    def __init__(self, **properties):
        self.document = {"asset": {"version": "2.0"}, **properties}
        self._buffer = bytearray()

    def add_entry(self, section, **properties):
        self.document.setdefault(section, []).append(properties)
        return len(self.document[section]) - 1

    def add_buffer_view(self, content, **properties):
        self._buffer += bytes(-len(self._buffer) % 4)
        offset = len(self._buffer)
        self._buffer += content
        return self.add_entry("bufferViews", buffer=0, byteOffset=offset, byteLength=len(content), **properties)

    def add_accessor(self, values, dtype="float32", **properties):
        array = np.array(values, dtype).reshape(len(values), -1)
        return self.add_entry(
            "accessors",
            bufferView=self.add_buffer_view(array.tobytes()),
            count=len(array),
            componentType=COMPONENT_TYPES[dtype],
            type=ACCESSOR_TYPES[array.shape[1]],
            **properties,
        )

    def add_square(self, attributes=(), **properties):
        """Add a mesh that spans [-1, 1] in x and y. Each of `attributes` is an accessor index or float values."""
        accessors = {
            name: values if isinstance(values, int) else self.add_accessor(values)
            for name, values in {"POSITION": SQUARE_VERTICES, **dict(attributes)}.items()
        }
        primitive = {"attributes": accessors, "indices": self.add_accessor(SQUARE_INDICES, "uint16"), **properties}
        return self.add_entry("meshes", primitives=[primitive])

    def add_node(self, **properties):
        return self.add_entry("nodes", **properties)

    def add_animation(self, *channels, name="clip"):
        """Add `channels` of (node index, path, times, values[, interpolation]). A path with a slash is a pointer."""
        animation = {"name": name, "channels": [], "samplers": []}
        for node, path, times, values, *interpolation in channels:
            target = {"node": node, "path": path}
            if "/" in path:
                target = {"path": "pointer", "extensions": {"KHR_animation_pointer": {"pointer": path}}}
            animation["channels"].append({"sampler": len(animation["samplers"]), "target": target})
            sampler = {"input": self.add_accessor(times, max=[times[-1]]), "output": self.add_accessor(values)}
            animation["samplers"].append(sampler | ({"interpolation": interpolation[0]} if interpolation else {}))
        return self.add_entry("animations", **animation)

    def write_file(self, directory, name="model.gltf"):
        buffer = {"byteLength": len(self._buffer), "uri": "data:;base64," + base64.b64encode(self._buffer).decode()}
        (directory / name).write_text(json.dumps(self.document | {"buffers": [buffer]}))
        return directory / name


def create_skinned_square(**root_properties):
    """Return a builder of a square whose bottom edge follows the joint node 0, and its top edge that joint's child 1.

    The child is at (0, 1, 0). The square is node 2, and faces +z.
    """
    builder = GltfBuilder()
    builder.add_node(children=[1], **root_properties)
    builder.add_node(translation=[0, 1, 0])
    attributes = {
        "NORMAL": [[0, 0, 1]] * 4,
        "TANGENT": [[1, 0, 0, -1]] * 4,
        "JOINTS_0": builder.add_accessor([[0, 1, 0, 0]] * 4, "uint8"),
        "WEIGHTS_0": [[1, 0, 0, 0]] * 2 + [[0, 1, 0, 0]] * 2,
    }
    inverse_bind_columns = np.tile(np.eye(4), (2, 1, 1))
    inverse_bind_columns[1, 3, 1] = -1
    skin = builder.add_entry("skins", joints=[0, 1], inverseBindMatrices=builder.add_accessor(inverse_bind_columns))
    builder.add_node(mesh=builder.add_square(attributes), skin=skin, translation=[7, 7, 7])
    return builder


def get_vertices(model):
    """Return the vertices (N, 3) of all parts of `model`, in model space."""
    return np.concatenate(
        [part.shape.vertices @ part.model_from_shape[:3, :3].T + part.model_from_shape[:3, 3] for part in model.parts]
    )
