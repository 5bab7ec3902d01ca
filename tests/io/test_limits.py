"""Input that exceeds a limit is refused before its memory is allocated."""

import gzip
import struct

import numpy as np
import pytest

import tairt
from tairt.core import limits
from tairt.io import input_files
from tests.support.costs import measure_peak_bytes
from tests.support.helpers import create_renderer

COUNT = limits.MAX_PRIMITIVE_COUNT + 1
PLY_HEADER = (
    "ply\nformat binary_little_endian 1.0\nelement vertex {}\nproperty float x\nproperty float y\nproperty float z\n"
)
FACE_HEADER = f"element face {COUNT}\nproperty list uchar int vertex_indices\n"
HEADERS = {
    "points.ply": f"{PLY_HEADER.format(COUNT)}end_header\n".encode(),
    "faces.ply": f"{PLY_HEADER.format(3)}{FACE_HEADER}end_header\n".encode(),
    "triangles.stl": bytes(80) + struct.pack("<I", COUNT),
    "points.off": f"OFF\n# a comment\n{COUNT} 0 0\n".encode(),
    "faces.off": f"OFF\n3 {COUNT} 0\n".encode(),
}


def assert_refused_early(function):
    def expect_error():
        with pytest.raises(tairt.Error, match="exceeds the limit"):
            function()

    expect_error()  # imports the modules
    assert measure_peak_bytes(expect_error) < 5_000_000


@pytest.mark.parametrize("name", HEADERS)
def test_model_is_refused_by_its_header(tmp_path, name):
    with (tmp_path / name).open("wb") as stream:
        stream.write(HEADERS[name])
        stream.truncate(len(HEADERS[name]) + 50 * COUNT)  # a sparse file
    assert_refused_early(lambda: tairt.load_model(tmp_path / name))


def test_large_gzip_content_is_measured_before_it_is_stored(tmp_path, monkeypatch):
    monkeypatch.setattr(input_files, "MAX_UNMEASURED_GZIP_BYTES", 1000)
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 20_000_000)
    path = tmp_path / "a.obj.gz"
    content = bytes(range(250)) * 4000
    path.write_bytes(gzip.compress(content) * 3)
    assert input_files.read_bytes(path) == content * 3
    path.write_bytes(gzip.compress(content) * 21)
    assert_refused_early(lambda: tairt.load_model(path))


@pytest.mark.parametrize(
    "create",
    [
        lambda: tairt.Points(np.broadcast_to(0.0, (COUNT, 3))),
        lambda: tairt.Mesh(np.broadcast_to(0.0, (3 * COUNT, 3)), np.broadcast_to(0, (COUNT, 3))),
        lambda: tairt.Instance(tairt.Sphere(), transform=np.broadcast_to(np.eye(4), (COUNT, 4, 4))),
        lambda: create_renderer().render(size=(11000, 10000), denoise=True, outputs=("color", "depth")),
    ],
    ids=["points", "faces", "instances", "denoised pixels"],
)
def test_arrays_are_refused_before_they_are_copied_or_allocated(create):
    assert_refused_early(create)
