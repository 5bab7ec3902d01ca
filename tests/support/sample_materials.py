"""Writes a square with a given MTL or glTF material, and loads that material."""

import base64
import json

import imageio.v3 as iio
import numpy as np

import tairt
from tests.support.sample_files import IMAGE, SQUARE, UV, encode_gltf_sample, format_rows
from tests.support.sample_models import write_file

SQUARE_OBJ = format_rows("v", SQUARE) + format_rows("vt", UV)
RGBA_IMAGE = np.dstack([IMAGE, np.array([[255, 102], [51, 0]], np.uint8)])
FULL_GLTF_MATERIAL = {  # It has every supported property of a lit material, and all its textures have the index 0.
    "alphaMode": "BLEND",
    "pbrMetallicRoughness": {
        "baseColorFactor": [1, 0.5, 0.25, 0.75],
        "metallicFactor": 0.25,
        "roughnessFactor": 0.5,
        "baseColorTexture": {"index": 0},
        "metallicRoughnessTexture": {"index": 0},
    },
    "normalTexture": {"index": 0, "scale": 0.25},
    "emissiveFactor": [1, 0.5, 0],
    "emissiveTexture": {"index": 0, "extensions": {"KHR_texture_transform": {"offset": [0.5, 0], "scale": [2, 3]}}},
    "extensions": {
        "KHR_materials_emissive_strength": {"emissiveStrength": 4},
        "KHR_materials_ior": {"ior": 1.25},
        "KHR_materials_transmission": {"transmissionFactor": 0.5, "transmissionTexture": {"index": 0}},
        "KHR_materials_volume": {"thicknessFactor": 1, "attenuationDistance": 0.001, "attenuationColor": [1, 0.5, 0.1]},
        "KHR_materials_specular": {
            "specularFactor": 0.5,
            "specularColorFactor": [2, 1, 0.5],
            "specularTexture": {"index": 0},
            "specularColorTexture": {"index": 0},
        },
        "KHR_materials_sheen": {
            "sheenColorFactor": [0, 0, 1],
            "sheenRoughnessFactor": 0.5,
            "sheenColorTexture": {"index": 0},
            "sheenRoughnessTexture": {"index": 0},
        },
        "KHR_materials_clearcoat": {
            "clearcoatFactor": 0.75,
            "clearcoatRoughnessFactor": 0.125,
            "clearcoatTexture": {"index": 0},
            "clearcoatRoughnessTexture": {"index": 0},
            "clearcoatNormalTexture": {"index": 0, "scale": 2},
        },
        "KHR_materials_anisotropy": {
            "anisotropyStrength": 0.5,
            "anisotropyRotation": np.pi / 2,
            "anisotropyTexture": {"index": 0},
        },
    },
}


def encode_png(pixels):
    return iio.imwrite("<bytes>", np.array(pixels, np.uint8), extension=".png")


def write_obj_square(directory, statements, header="", **images):
    """Write an OBJ model whose material has the `statements`, separated by semicolons, and each image as NAME.png."""
    for name, pixels in images.items():
        write_file(directory / f"{name}.png", encode_png(pixels))
    write_file(directory / "square.mtl", f"{header}newmtl surface\n" + statements.replace("; ", "\n"))
    return write_file(directory / "square.obj", f"mtllib square.mtl\n{SQUARE_OBJ}usemtl surface\nf 1/1 2/2 3/3 4/4\n")


def write_gltf_square(directory, material, *images, attributes=None, **properties):
    """Write a glTF model with `material`, in which texture i has `images[i]`: pixels, or the bytes of an image file.

    attributes: further vertex attributes (4, C) by name. `properties` replace top-level ones.
    """
    document = json.loads(encode_gltf_sample(material=material))
    if images:
        contents = [image if isinstance(image, bytes) else encode_png(image) for image in images]
        document["images"] = [{"uri": _encode_data_uri(content)} for content in contents]
        document["textures"] = [{"source": index} for index in range(len(images))]
    for name, rows in (attributes or {}).items():
        content = np.array(rows, "<f4").tobytes()
        view = {"buffer": len(document["buffers"]), "byteLength": len(content)}
        accessor = {"bufferView": len(document["bufferViews"]), "componentType": 5126, "count": 4}
        document["meshes"][0]["primitives"][0]["attributes"][name] = len(document["accessors"])
        document["buffers"].append({"byteLength": len(content), "uri": _encode_data_uri(content)})
        document["bufferViews"].append(view)
        document["accessors"].append(accessor | {"type": f"VEC{len(rows[0])}"})
    return write_file(directory / "square.gltf", json.dumps(document | properties))


def write_gltf_with_scene_data(directory):
    """Write a model with a clip, a skin, a morph target, a camera, a light, a variant and a second scene."""
    attributes = {"JOINTS_0": [[0] * 4] * 4, "WEIGHTS_0": [[1, 0, 0, 0]] * 4, "_HEIGHT": UV}
    path = write_gltf_square(directory, {"occlusionTexture": {"index": 0}}, attributes=attributes)
    document = json.loads(path.read_text())
    document["meshes"][0]["primitives"][0]["targets"] = [{"POSITION": 0}]
    document["accessors"][2]["componentType"] = 5123
    document["accessors"] += [
        {"bufferView": 2, "byteOffset": 12, "componentType": 5126, "count": 2, "type": "SCALAR", "max": [1]},
        {"componentType": 5126, "count": 2, "type": "VEC3"},
    ]
    channel = {"sampler": 0, "target": {"node": 1, "path": "translation"}}
    document |= {
        "nodes": [{"mesh": 0, "skin": 0}, {"camera": 0}, {"extensions": {"KHR_lights_punctual": {"light": 0}}}],
        "scenes": [{"nodes": [0, 1, 2]}, {"nodes": [1]}],
        "skins": [{"joints": [2]}],
        "animations": [{"name": "Walk", "samplers": [{"input": 5, "output": 6}], "channels": [channel]}],
        "cameras": [{"name": "Front", "type": "perspective", "perspective": {"yfov": 1, "znear": 1}}],
        "extensions": {
            "KHR_lights_punctual": {"lights": [{"name": "Lamp", "type": "point"}]},
            "KHR_materials_variants": {"variants": [{"name": "Red"}]},
        },
    }
    return write_file(path, json.dumps(document))


def _encode_data_uri(content):
    return "data:;base64," + base64.b64encode(content).decode()


def load_material(path):
    return tairt.load_model(path).parts[0].material


def assert_parameters(material, expected_parameters):
    for name, expected in expected_parameters.items():
        np.testing.assert_allclose(getattr(material, name), expected, rtol=1e-3, atol=1e-3, err_msg=name)
