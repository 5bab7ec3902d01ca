import contextlib

import pytest
import trimesh

import tairt
from tests.support.helpers import ARCH
from tests.support.viewer_client import ViewerClient


@pytest.fixture
def model_directory(tmp_path):
    """A directory with two meshes. The first has the vertex property `heat`."""
    directory = tmp_path / "meshes"
    directory.mkdir()
    box = trimesh.creation.box((2, 1, 1.5))
    box.vertex_attributes["heat"] = box.vertices.sum(axis=1)
    box.export(directory / "box.ply")
    trimesh.creation.cone(1, 2, sections=12).export(directory / "cone.stl")
    return directory


@pytest.fixture
def model_path(model_directory):
    return model_directory / "box.ply"


@pytest.fixture
def start_viewer():
    """Return `tairt.show_scene` for small images. Each viewer is closed after the test."""
    with contextlib.ExitStack() as stack:

        def start(source, **options):
            return stack.enter_context(tairt.show_scene(source, arch=ARCH, **{"size": (48, 32)} | options))

        yield start


@pytest.fixture
def connect_client(start_viewer):
    """Return a function that connects a `ViewerClient` to a viewer. Each is closed before the viewers are."""
    with contextlib.ExitStack() as stack:
        yield lambda viewer, **options: stack.enter_context(ViewerClient(viewer.url, **options))
