"""Properties of the glTF reader over generated documents."""

import os

import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import tairt
from tairt.io.gltf.accessors import AccessorReader
from tairt.io.gltf.contents import read_contents
from tests.support.gltf_builder import (
    ACCESSOR_TYPES,
    COMPONENT_TYPES,
    SQUARE_VERTICES,
    GltfBuilder,
    create_skinned_square,
    get_vertices,
)

pytestmark = pytest.mark.filterwarnings("ignore::tairt.Notice", "error::RuntimeWarning")

EXAMPLE_COUNT = int(os.environ.get("TAIRT_FUZZ", 80))
REPLACEMENTS = [None, True, -1, 0, 1, 2, 5, 2.5, 1e30, 1e-30, 1e300, 10**11, float("nan"), "", "x\n", "VEC2", "STEP"]
REPLACEMENTS += [[], {}, [0], [0, 0, 0], [1e30] * 3, [0] * 4, [[1]], 5120, 5126]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("gltf")


def create_full_document():
    """Return a builder of a document with every feature but Draco."""
    builder = create_skinned_square(scale=[1, 2, 1])
    sparse = {
        "count": 1,
        "indices": {"bufferView": builder.add_buffer_view(b"\2"), "componentType": 5121},
        "values": {"bufferView": builder.add_buffer_view(bytes(range(12)))},
    }
    target = {"POSITION": builder.add_accessor(SQUARE_VERTICES, sparse=sparse)}
    variants = {"KHR_materials_variants": {"mappings": [{"material": builder.add_entry("materials"), "variants": [0]}]}}
    mesh = builder.add_square({"COLOR_0": np.eye(4)}, targets=[target], mode=0, extensions=variants)
    instancing = {"EXT_mesh_gpu_instancing": {"attributes": {"TRANSLATION": builder.add_accessor(np.eye(3))}}}
    builder.add_node(mesh=mesh, weights=[0.5], extensions=instancing | {"KHR_node_visibility": {"visible": True}})
    lens = {"yfov": 1, "aspectRatio": 1.5, "znear": 0.1, "zfar": 9}
    camera = builder.add_entry("cameras", type="perspective", perspective=lens)
    matrix = tairt.translate((0, 0, 5)).T.ravel().tolist()
    builder.add_node(camera=camera, matrix=matrix, extensions={"KHR_lights_punctual": {"light": 0}})
    builder.add_animation(
        (1, "rotation", [0, 1], np.eye(4)[:2]), (3, "weights", [0, 1], [0, 1, 0, 0, 2, 0], "CUBICSPLINE")
    )
    light = {"type": "spot", "color": [1, 1, 1], "intensity": 1, "range": 9, "spot": {"outerConeAngle": 1}}
    extensions = {"KHR_lights_punctual": {"lights": [light]}, "KHR_materials_variants": {"variants": [{"name": "a"}]}}
    builder.document |= {"extensions": extensions, "extensionsUsed": list(extensions), "scene": 0}
    builder.add_entry("scenes", nodes=[0, 2, 3, 4])
    return builder


def list_members(value):
    """List (container, key) for every value in a JSON tree."""
    keys = list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else []
    return [member for key in keys for member in [(value, key), *list_members(value[key])]]


def load_everything(path):
    """Return the one-line errors of loading `path` in each way."""

    def play_clip():
        scene = tairt.load(path, animation=0, variant=0, camera=0, lights=True, outline=SQUARE_VERTICES)
        scene.set_time(0.7)
        assert np.isfinite(scene.flatten_instances().compute_hull_points()).all()

    errors = []
    for load in (lambda: read_contents(path), lambda: tairt.load(path), play_clip):
        try:
            load()
        except tairt.Error as error:
            errors.append(str(error))
    assert all(len(error.splitlines()) == 1 for error in errors)
    return errors


def test_full_document_loads(directory):
    assert load_everything(create_full_document().write_file(directory)) == []


@settings(max_examples=EXAMPLE_COUNT)
@given(seed=st.integers(0, 2**32))
def test_mutated_document_loads_or_raises_error(directory, seed):
    rng = np.random.default_rng(seed)  # Hypothesis would favor the first members.
    builder = create_full_document()
    members = list_members(builder.document)
    container, key = members[rng.integers(len(members))]
    if rng.random() < 0.15:
        del container[key]
    else:
        container[key] = REPLACEMENTS[rng.integers(len(REPLACEMENTS))]
    load_everything(builder.write_file(directory))


@given(
    dtype=st.sampled_from(list(COMPONENT_TYPES)),
    component_count=st.sampled_from([1, 2, 3, 4]),
    count=st.integers(1, 5),
    offset=st.integers(0, 5),
    padding=st.integers(0, 5),
)
def test_accessor_of_any_layout_returns_its_elements(dtype, component_count, count, offset, padding):
    elements = np.arange(1, count * component_count + 1).astype(dtype).reshape(count, -1)
    content = bytes(offset) + bytes(padding).join(element.tobytes() for element in elements)
    view = {"buffer": 0, "byteOffset": 3, "byteLength": len(content), "byteStride": elements[0].nbytes + padding}
    element_format = {"componentType": COMPONENT_TYPES[dtype], "type": ACCESSOR_TYPES[component_count]}
    accessor = {"bufferView": 0, "byteOffset": offset, "count": count, **element_format}
    reader = AccessorReader({"buffers": [{}], "bufferViews": [view], "accessors": [accessor]}, [b"abc" + content])
    assert reader.read_array(0, component_count).tolist() == elements.tolist()


@settings(max_examples=25)
@given(seed=st.integers(0, 2**32), joint_count=st.integers(1, 12))
def test_random_skeleton_matches_the_formula_of_the_specification(directory, seed, joint_count):
    rng = np.random.default_rng(seed)
    builder = GltfBuilder()
    model_from_joint = []
    for joint in range(joint_count):
        translation, quaternion, scale = (rng.normal(size=length) for length in (3, 4, 3))
        builder.add_node(translation=list(translation), rotation=list(quaternion), scale=list(scale))
        rotation = trimesh.transformations.quaternion_matrix(np.roll(quaternion, 1))
        matrix = tairt.translate(translation) @ rotation @ tairt.scale(scale)
        if joint:
            parent = int(rng.integers(joint))
            builder.document["nodes"][parent].setdefault("children", []).append(joint)
            matrix = model_from_joint[parent] @ matrix
        model_from_joint.append(matrix)
    inverse_bind_matrices = np.array([tairt.translate(rng.normal(size=3)) for _ in range(joint_count)])
    joints = rng.integers(joint_count, size=(4, 4))
    weights = rng.dirichlet(np.ones(4), 4)
    mesh = builder.add_square({"JOINTS_0": builder.add_accessor(joints, "uint8"), "WEIGHTS_0": weights})
    accessor = builder.add_accessor(inverse_bind_matrices.mT)
    builder.add_node(
        mesh=mesh, skin=builder.add_entry("skins", joints=[*range(joint_count)], inverseBindMatrices=accessor)
    )

    blended = np.einsum("vk,vkij->vij", weights, (model_from_joint @ inverse_bind_matrices)[joints])
    expected = np.einsum("vij,vj->vi", blended[:, :3, :3], SQUARE_VERTICES) + blended[:, :3, 3]
    assert_allclose(get_vertices(tairt.load_model(builder.write_file(directory))), expected, atol=1e-4)
