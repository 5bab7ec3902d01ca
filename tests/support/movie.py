"""A small animated scene whose motion has a closed form."""

import numpy as np

import tairt
from tests.support.helpers import create_icosphere

FRAME_COUNT = 24


def compute_sphere_center(time):
    """Return the sphere's center (3,) at `time` seconds."""
    return np.array([np.cos(8 * time), 1.5 * time - 0.6, np.sin(8 * time)])


def create_movie_scene():
    """Return a scene of FRAMES frames at 30 fps, in which a white sphere moves on a helix."""
    scene = tairt.Scene(duration=FRAME_COUNT / 30)
    scene.camera = tairt.Camera.look_at((0, 0, 6), (0, 0, 0), size=(96, 64))
    scene.add(tairt.AmbientLight(1))
    scene.animate(scene.add(create_icosphere(3), tairt.Phong(diffuse=1)), translation=compute_sphere_center, scale=0.3)
    return scene


def read_directory_files(directory):
    """Return the bytes of each file in `directory` by its name, without hidden files."""
    return {path.name: path.read_bytes() for path in sorted(directory.glob("[!.]*"))}
