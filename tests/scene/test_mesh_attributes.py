"""The extra UV sets, tangents and opacity of a mesh, and the mapping parameters of a texture."""

import copy
import pickle

import numpy as np
import pytest

import tairt
from tairt.scene.vertex_attributes import merge_vertex_attributes, select_vertex_attributes
from tests.support.helpers import create_square

ATTRIBUTES = {"extra_uvs": [np.eye(4, 2)], "tangents": np.eye(4), "opacity": [0, 0.25, 0.5, 1]}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"opacity": [0, 1, 1]}, r"opacity: expected shape \(4,\), got \(3,\)"),
        ({"opacity": [0, 1, 255, 1]}, "opacity: expected numbers from 0 to 1, got 255 for vertex 2"),
        ({"opacity": [0, 1, np.nan, 1]}, "opacity: NaN"),
        ({"tangents": np.ones((4, 3))}, r"tangents: expected shape \(4, 4\), got \(4, 3\)"),
        ({"extra_uvs": np.ones((4, 2))}, r"extra_uvs: expected a list of arrays of shape \(4, 2\)"),
        ({"extra_uvs": [np.ones((4, 2)), np.ones((3, 2))]}, r"extra_uvs\[1\]: expected shape \(4, 2\)"),
        ({"extra_uvs": np.ones((8, 4, 2))}, "extra_uvs: expected at most 7 UV sets, got 8"),
    ],
)
def test_invalid_mesh_attribute_is_named(options, message):
    with pytest.raises(tairt.Error, match=message):
        create_square(**options)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"transform": np.eye(3)}, r"transform: expected shape \(2, 3\)"), ({"uv_set": 8}, "uv_set: expected an integer")],
)
def test_invalid_texture_parameter_is_named(options, message):
    with pytest.raises(tairt.Error, match=message):
        tairt.Texture([[0.5]], **options)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_copies_are_read_only(duplicate):
    mesh = duplicate(create_square(**ATTRIBUTES))
    texture = duplicate(tairt.Texture([[0.5]], transform=np.eye(2, 3)))
    assert not any(array.flags.writeable for array in (*mesh.extra_uvs, mesh.tangents, mesh.opacity, texture.transform))


def test_texture_copies_a_read_only_image_of_the_caller():
    pixels = np.zeros((2, 2, 3), np.uint8)
    pixels.flags.writeable = False
    assert not np.shares_memory(tairt.Texture(pixels).image, pixels)


def test_with_vertices_shares_uvs_and_opacity_but_not_tangents():
    mesh = create_square(**ATTRIBUTES)
    moved = mesh.with_vertices(2 * mesh.vertices)
    assert moved.extra_uvs is mesh.extra_uvs
    assert moved.opacity is mesh.opacity
    assert moved.tangents is None


def test_selected_and_merged_vertices_keep_their_opacity():
    mesh = create_square(**ATTRIBUTES)
    assert select_vertex_attributes(mesh, np.array([2, 1]))["opacity"].tolist() == [0.5, 0.25]
    merged = merge_vertex_attributes([create_square(), mesh], [np.eye(4)] * 2)
    assert merged["opacity"].tolist() == [1, 1, 1, 1, 0, 0.25, 0.5, 1]
