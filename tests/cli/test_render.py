import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.support.helpers import ASSETS, read_integer_image

HORSE = ASSETS / "horse.ply"
FAST_OPTIONS = ("--integrator", "whitted", "--size", "48x32")
TWO_CAMERA_SCENE = """\
version = 1
[camera]
eye = [0, 0, 5]
target = [0, 0, 0]
size = [16, 16]
[cameras.side]
eye = [5, 0, 0]
target = [0, 0, 0]
size = [16, 16]
[[objects]]
sphere = { radius = 1 }
"""


def test_default_output_is_in_renders_with_a_summary_and_phase_times(command):
    status, summary, messages = command("render", HORSE, *FAST_OPTIONS, "--stats")
    assert status == 0
    assert re.fullmatch(r"(cpu|cuda), 7,172 triangles, [\d.]+ s: renders/horse.png\n", summary)
    assert read_integer_image("renders/horse.png").shape == (32, 48, 3)
    assert re.findall("[a-z]{2,}", messages[0]) == "import load build compile trace denoise write".split()


def test_studio_options_accept_negative_values_and_set_color_and_alpha(command):
    options = "--transparent --color #ff0000 --view -40,30 --up -y --material clay --exposure -1 -o a.png".split()
    assert command("render", HORSE, *FAST_OPTIONS, *options)[0] == 0
    image = read_integer_image("a.png")
    red, green, *_ = image[image[..., 3] == 255].mean(axis=0)
    assert image[0, 0, 3] == 0
    assert red > 3 * green


@pytest.mark.parametrize(("output", "expected"), [("b.png", "b.png b_side.png"), ("c", "c/a.png c/side.png")])
def test_each_camera_gets_a_file(command, output, expected):
    Path("a.toml").write_text(TWO_CAMERA_SCENE)
    assert command("render", "a.toml", "--outputs", "depth", "-o", output)[1].endswith(f": {expected}\n")


def test_batch_continues_after_an_invalid_file_and_qualifies_equal_stems(command):
    for directory in (Path("in/a"), Path("in/b")):
        directory.mkdir(parents=True)
        shutil.copy(HORSE, directory)
    Path("in/a/invalid.obj").write_text("f 1 2 3")
    status, summary, (error,) = command("render", "in", *FAST_OPTIONS, "-o", "out", "--sheet", "sheet.jpg")
    assert status == 1
    assert "invalid.obj" in error
    assert "2 pictures, 1 failed" in summary
    assert sorted(path.name for path in Path("out").glob("*.png")) == ["a_horse.png", "b_horse.png"]
    assert read_integer_image("sheet.jpg").shape[1] == 512


def test_written_poses_reproduce_the_views(command):
    options = ("--outputs", "depth,label", "--format", "npz")
    assert command("render", HORSE, *options, "--size", "48x32", "--views", 3, "-o", "a")[0] == 0
    assert command("render", HORSE, *options, "--cameras", "a/transforms.json", "-o", "b")[0] == 0
    expected, actual = (np.load(f"{directory}/view_0002.npz")["depth"] for directory in "ab")
    assert np.isfinite(expected).sum() > 20
    np.testing.assert_allclose(actual, expected, rtol=1e-5)


def test_turntable_reuses_a_range_of_its_frames(command):
    arguments = ("render", HORSE, *FAST_OPTIONS, "--turntable", 8, "-o", "a")
    assert command(*arguments, "--frames", "2:4")[0] == 0
    assert sorted(path.name for path in Path("a").glob("*.png")) == ["frame_0002.png", "frame_0003.png"]
    assert "8 pictures (2 were finished before)" in command(*arguments)[1]


def test_interrupt_saves_the_completed_samples(command, monkeypatch):
    def raise_interrupt(progress_bar, fraction):
        raise KeyboardInterrupt

    monkeypatch.setattr("tairt.cli.progress.ProgressBar.__call__", raise_interrupt)
    status, _, messages = command("render", HORSE, *FAST_OPTIONS, "--samples", 100_000, "-o", "a.png")
    assert status == 130
    assert "interrupted" in messages[0]
    assert read_integer_image("a.png").min() < 200


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.ply"], "missing.ply: no such file"),
        ([HORSE, "-o", "file.txt/a.png"], "is not a directory"),
        ([HORSE, "-o", "a.tiff"], "unknown image format"),
        ([HORSE, "--samples", "0"], "samples: expected an integer"),
        ([HORSE, "--outputs", "dept"], "did you mean 'depth'"),
        ([HORSE, "-o", "a.mp4"], "not animated"),
        ([HORSE, "--turntable", 2, "-o", "a.tiff"], "a movie needs"),
        ([HORSE, "--views", 2, "-o", "a.png"], "must be a directory"),
        ([HORSE, "--environment", "missing.exr"], "missing.exr: no such file"),
    ],
)
def test_invalid_arguments_give_one_line_and_create_nothing(command, tmp_path, arguments, message):
    (tmp_path / "file.txt").touch()
    status, output, errors = command("render", *arguments)
    assert (status, output, len(errors)) == (1, "", 1)
    assert message in errors[0]
    assert [path.name for path in tmp_path.iterdir()] == ["file.txt"]


def test_syntax_error_states_the_expected_form(command, capsys):
    with pytest.raises(SystemExit, match="2"):
        command("render", "--size", "big")
    assert "--size: expected WIDTHxHEIGHT, got 'big'" in capsys.readouterr().err
