"""`tairt view` as a process, and its messages."""

import signal
import subprocess
import sys
import urllib.request

import pytest

from tests.support.helpers import ROOT


def test_command_prints_the_url_and_exits_on_ctrl_c(model_path):
    arguments = [sys.executable, "-m", "tairt", "view", model_path, "--arch", "cpu"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, cwd=ROOT) as process:
        try:
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with opener.open(process.stdout.readline().strip(), timeout=60) as response:
                assert b"<canvas" in response.read()
        finally:
            process.send_signal(signal.SIGINT)
        stdout, stderr = process.communicate(timeout=60)
    assert (process.returncode, stdout) == (0, "")
    assert "Traceback" not in stderr


def test_missing_extra_gets_one_line(command, model_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "aiohttp", None)
    monkeypatch.delitem(sys.modules, "tairt.viewer.server", raising=False)
    status, stdout, lines = command("view", model_path)
    assert (status, stdout, len(lines)) == (1, "", 1)
    assert "pip install '.[viewer]'" in lines[0]


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        (["missing.ply"], "missing.ply: no such file"),
        (["empty"], "the directory has no models and no scene files"),
        (["meshes/box.ply", "--color-by", "hea"], "did you mean 'heat'?"),
        (["meshes/box.ply", "--camera", "side"], "unknown camera 'side'"),
        (["meshes/box.ply", "--samples", "0"], "samples: expected an integer"),
        (["meshes", "--samples", "0"], "samples: expected an integer"),
        (["meshes/box.ply", "--colorbar"], "need color_by"),
        ([ROOT / "scenes" / "ellipsoids.toml", "--material", "clay"], "not for scene files"),
    ],
)
def test_bad_input_gets_one_line_and_no_url(command, model_directory, tmp_path, monkeypatch, arguments, expected_text):
    monkeypatch.setattr("tairt.viewer.api.Viewer.wait", lambda viewer: None)
    (tmp_path / "empty").mkdir()
    status, stdout, lines = command("view", *arguments)
    assert (status, stdout, len(lines)) == (1, "", 1)
    assert expected_text in lines[0]
