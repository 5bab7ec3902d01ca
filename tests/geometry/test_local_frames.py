"""The frames that the connected meshes of a model share."""

import numpy as np

import tairt
from tairt.geometry.local_frames import select_shared_frames


def test_only_meshes_that_shared_vertices_connect_share_frame():
    triangle = np.array([(0.0, 0, 0), (1, 0, 0), (0, 1, 0)])
    vertex_sets = [-triangle, triangle + np.array([1, 0, 0]), triangle + 1e6, triangle, triangle + 0.1]
    meshes = [tairt.Mesh(np.concatenate([vertices, triangle]), [(0, 1, 2)]) for vertices in vertex_sets]
    frames = select_shared_frames(meshes)
    assert frames.keys() == {meshes[0], meshes[1], meshes[3]}
    assert len(set(frames.values())) == 1
