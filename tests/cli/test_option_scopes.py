"""No option is ignored: it has an effect, or gives a notice or an error."""

import argparse
import shutil
import warnings
from pathlib import Path

import attrs
import pytest

import tairt
from tairt.batch.option_scopes import OPTION_SCOPES
from tairt.cli.arguments import add_render_arguments
from tairt.studio.loading import LOAD_OPTIONS
from tests.support.helpers import ARCH, ROOT
from tests.support.movie import create_movie_scene

PYRAMID_OBJ = "v -1 0 0\nv 1 0 0\nv 0 2 0\nv 0 0.7 0.2\nf 1 2 4\nf 2 3 4\nf 3 1 4\n"


@pytest.fixture
def render_pyramid(command, tmp_path):
    """Render into an empty directory, and return the status, the messages and the contents of the files."""
    (tmp_path / "pyramid.obj").write_text(PYRAMID_OBJ)

    def run_command(arguments):
        shutil.rmtree("out", ignore_errors=True)
        status, _, messages = command("render", "pyramid.obj", "--size", "16x16", *arguments.split())
        return status, messages, [path.read_bytes() for path in sorted(Path("out").glob("[!.]*"))]

    return run_command


def test_table_has_exactly_the_options_of_the_parser_the_settings_and_the_loaders():
    parser = argparse.ArgumentParser()
    add_render_arguments(parser)
    parser_names = set(vars(parser.parse_args([])))
    assert set(OPTION_SCOPES) == {*parser_names, *attrs.fields_dict(tairt.Settings), *LOAD_OPTIONS}


@pytest.mark.parametrize(
    ("arguments", "option"),
    [
        ("--integrator whitted --turntable 2 -o out/", "--shutter 0.02"),
        ("--integrator whitted --samples 2 -o out/", "--shutter 0.02"),
        ("--integrator whitted --turntable 2 -o out/a.mp4", "--format jpg"),
        ("--integrator whitted --transparent -o out/a.png", "--background 1,0,0"),
        ("--integrator whitted -o out/a.png", "--fps 10"),
        ("--integrator whitted -o out/a.png", "--pixel-filter gaussian"),
        ("--integrator whitted -o out/a.png", "--time 1"),
        ("--integrator whitted -o out/a.png", "--seed 1"),
        ("--integrator whitted --material glass -o out/a.png", "--seed 1"),
        ("--integrator whitted --material metal -o out/a.png", "--seed 1"),
        ("--integrator whitted --samples 1 -o out/a.png", "--time-limit 5"),
        ("--integrator whitted -o out/a.exr", "--exposure 1"),
        ("--outputs depth -o out/a.png", "--samples 3"),
        ("--outputs depth -o out/a.png", "--crease 5"),
        ("--outputs normal --views 1 -o out/", "--view 50,5"),
        ("--outputs depth --sheet out/sheet.png -o out/", "--color 1,0,0"),
    ],
)
def test_option_without_effect_gives_one_notice(render_pyramid, arguments, option):
    status, messages, expected_contents = render_pyramid(arguments)
    assert (status, messages) == (0, [])
    status, (message,), contents = render_pyramid(f"{arguments} {option}")
    assert (status, contents) == (0, expected_contents)
    assert f"{option.split()[0]} has no effect" in message


@pytest.mark.parametrize(
    ("arguments", "option"),
    [
        ("--turntable 2 --samples 2", "--shutter 0.02"),
        ("--turntable 8 --time 0.1", "--fps 10"),
        ("--samples 2", "--seed 1"),
        ("--format jpg", "--exposure 1"),
    ],
)
def test_option_with_effect_gives_no_notice(render_pyramid, arguments, option):
    arguments += " --integrator whitted -o out/"
    status, messages, contents = render_pyramid(f"{arguments} {option}")
    assert (status, messages) == (0, [])
    assert contents != render_pyramid(arguments)[2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--radius 2", "--radius applies to a bare model, not to the demo scene"),
        (f"{ROOT}/scenes/bunny.toml --material glass", "not to a scene file"),
        ("--views 2 --turntable 2", "--turntable applies to a still or a movie, not to a set of views"),
        ("a.obj b.obj --time 1", "not to a batch of models"),
        ("--frames 0:2 --time 1", "--frames cannot be combined with --time"),
        ("--views 2 --cameras a.json", "--views cannot be combined with --cameras"),
        ("--time 1 -o a.mp4", "not to a video"),
        ("--format jpg -o a.png", "not to an image file"),
    ],
)
def test_option_outside_its_scope_is_an_error(command, tmp_path, arguments, message):
    status, _, (error,) = command("render", *arguments.split())
    assert status == 1
    assert message in error
    assert list(tmp_path.iterdir()) == []


def test_python_jobs_report_options_without_effect(tmp_path):
    (tmp_path / "pyramid.obj").write_text(PYRAMID_OBJ)
    with warnings.catch_warnings(record=True, action="always", category=tairt.Notice) as notices:
        tairt.render_movie(create_movie_scene(), tmp_path / "movie", frames=range(1), arch=ARCH, shutter=0.1)
        tairt.render_views(create_movie_scene(), tmp_path / "views", arch=ARCH, fps=10)
        tairt.render_models(tmp_path, tmp_path / "models", arch=ARCH, size=(8, 8), outputs="depth", wireframe=1)
    assert [str(notice.message) for notice in notices if notice.category is tairt.Notice] == [
        "shutter has no effect with samples = 1",
        "fps has no effect except on a movie",
        "wireframe has no effect without the output color or albedo",
    ]
