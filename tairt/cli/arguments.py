"""The command-line parser. Most options have the name of a Python parameter, which validates the value."""

import argparse
import re
from collections.abc import Callable
from typing import NoReturn

import tairt

EXIT_USAGE = 2
CENTER_HELP = "move the center of the bounding box to the origin"
UNIT_HELP = "scale the longest side to 1"
ASSET_ROOT_HELP = "a model may refer to files in or below it, besides those near the model"


class ArgumentParser(argparse.ArgumentParser):
    """A parser that reports an error in one line."""

    def error(self, message: str) -> NoReturn:
        self.exit(EXIT_USAGE, f"tairt: {message}; see '{self.prog} --help'\n")


def _make_argument_type[T](parse: Callable[[str], T], expected: str) -> Callable[[str], T]:
    """Wrap `parse` so that its error message states the `expected` syntax."""

    def parse_argument(text: str) -> T:
        try:
            return parse(text)
        except ValueError:
            raise argparse.ArgumentTypeError(f"expected {expected}, got {text!r}") from None

    return parse_argument


def _parse_size(text: str) -> tuple[int, int]:
    width, height = text.lower().split("x")
    return int(width), int(height)


def _parse_samples(text: str) -> int | str:
    return "auto" if text.lower() == "auto" else int(text)


def _parse_pair(text: str) -> tuple[float, float]:
    first, second = _parse_numbers(text)
    return first, second


def _parse_numbers(text: str) -> list[float]:
    return [float(number) for number in re.split("[,:]", text)]


def _parse_vector(text: str) -> tuple[float, float, float]:
    x, y, z = _parse_numbers(text)
    return x, y, z


def _parse_slice(text: str) -> slice:
    start, stop = text.split(":")
    return slice(int(start) if start else None, int(stop) if stop else None)


def _parse_color(text: str) -> str | float | list[float]:
    """Parse an sRGB hex string, with or without "#", or linear numbers. Text such as 100e-3 is a number."""
    if re.fullmatch(r"#.*|(?!\d+e\d+$)[0-9a-fA-F]{6}", text):
        return "#" + text.removeprefix("#")
    components = [float(component) for component in text.split(",")]
    return components[0] if len(components) == 1 else components


def _parse_environment(text: str) -> str | float | list[float]:
    """Parse a color, or else return `text` as a path."""
    try:
        return _parse_color(text)
    except ValueError:
        return text


def _add_scene_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options that `tairt render` and `tairt view` share."""
    size = _make_argument_type(_parse_size, "WIDTHxHEIGHT")
    pair = _make_argument_type(_parse_pair, "two numbers with a comma between them")
    vector = _make_argument_type(_parse_vector, "three numbers with commas between them")
    color = _make_argument_type(_parse_color, "'#rrggbb' or R,G,B")

    parser.add_argument("--arch", choices=("auto", "cpu", "cuda"), help="the back end (default: a GPU if there is one)")

    add = parser.add_argument_group("image").add_argument
    add("--size", type=size, metavar="WxH", help="in pixels")
    add("--integrator", choices=("whitted", "path"))
    samples = _make_argument_type(_parse_samples, "an integer or auto")
    add("--samples", type=samples, metavar="N", help="per pixel, or auto")
    add("--max-bounces", type=int, metavar="N", help="1 is direct lighting only")
    add("--time-limit", type=float, metavar="SECONDS", help="sample for this long, or until --samples if that is given")
    add("--seed", type=int, metavar="N")
    add("--pixel-filter", choices=("blackman-harris", "gaussian", "box"), help="the anti-aliasing filter")
    add("--denoise", action=argparse.BooleanOptionalAction)
    add("--exposure", type=float, metavar="STOPS")
    add("--curve", choices=("srgb", "filmic", "linear"), help="the tone mapping operator")
    add("--background", type=color, metavar="COLOR", help="such as '#202428', or linear R,G,B")
    add(
        "--transparent",
        action=argparse.BooleanOptionalAction,
        help="write RGBA, with the floor's shadow in alpha",
    )
    add("--environment", type=_parse_environment, metavar="FILE", help="a lat-long .exr or .hdr, or a color")
    add("--eye", type=vector, metavar="X,Y,Z", help="the camera's position")
    add("--target", type=vector, metavar="X,Y,Z", help="the point that the camera faces")
    add("--fov", type=float, metavar="DEGREES", help="the vertical field of view")
    add("--camera", metavar="NAME", help="one of a scene file's cameras (default: all), or of a glTF file's")

    add = parser.add_argument_group("bare models").add_argument
    add("--up", metavar="AXIS", help="the model's up axis, such as z or -y")
    add("--view", type=pair, metavar="AZIMUTH,ELEVATION", help="in degrees (default: 25,18)")
    add("--center", "--centre", action="store_true", help=CENTER_HELP)
    add("--unit", action="store_true", help=UNIT_HELP)
    add("--floor", action=argparse.BooleanOptionalAction, help="the floor and its shadow (default: on)")
    add("--material", choices=("clay", "plastic", "metal", "glass", "thin-glass", "velvet", "lacquer", "unlit"))
    add("--color", type=color, help="such as '#d8453b', or linear R,G,B")
    add("--opacity", type=float, metavar="FRACTION", help="from 0 to 1; multiplies that of each material")
    add("--wireframe", type=float, nargs="?", const=1.0, metavar="PIXELS", help="draw the edges of the faces")
    add("--crease", type=float, metavar="DEGREES", help="smooth normals below this angle (default: 44)")
    add("--radius", type=float, help="of the points of a point cloud")
    add("--color-by", metavar="PROPERTY", help="a PLY property, x, y or z, a vector such as vx,vy,vz, or a .npy file")
    add("--colormap", metavar="NAME", help="viridis, magma, turbo, coolwarm or gray")
    add("--range", type=pair, metavar="LOW,HIGH", help="the values at the ends of the colormap")
    add("--colorbar", action="store_true", help="draw the scale of --color-by")
    add("--colorbar-label", metavar="TEXT", help="draw the scale with this label (default: the property)")
    add("--asset-root", metavar="DIRECTORY", help=ASSET_ROOT_HELP)

    add = parser.add_argument_group("glTF models", "'tairt info MODEL' lists the names").add_argument
    add("--animation", metavar="NAME", help="the clip to play: a name, an index or 'all' (default for a video: 0)")
    add("--loop", action="store_true", help="repeat the clip, instead of holding its last pose")
    add("--variant", metavar="NAME", help="a material variant")
    add("--lights", action="store_true", help="use the file's lights instead of the studio's")


def add_render_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options of `tairt render`. Each needs a row in `tairt.batch.option_scopes.OPTION_SCOPES`."""
    frame_range = _make_argument_type(_parse_slice, "START:STOP")

    add = parser.add_argument
    add("scenes", nargs="*", metavar="SCENE", help="models, TOML or CENG scenes, or directories (default: a demo)")
    add("-o", "--output", metavar="OUT", help=".png .jpg .ppm .exr .npz .mp4 .gif or a directory (default: renders/)")
    add("--stats", action="store_true", help="print the time of each phase")
    _add_scene_arguments(parser)

    add = parser.add_argument_group("labels and data sets").add_argument
    add(
        "--outputs",
        metavar="NAMES",
        help="color, alpha, depth, distance, position, normal, camera_normal, albedo, uv, object, instance, primitive, "
        "label, flow, flow_occlusion, cost",
    )
    add("--depth-scale", type=float, metavar="S", help="write 16-bit PNGs of depth times S, and of ids plus one")
    add("--format", metavar="SUFFIX", help="of the images in a directory (default: png)")
    add("--views", type=int, metavar="N", help="distribute N cameras around the model, or around each of many models")
    angles = _make_argument_type(_parse_numbers, "one angle, or two with a comma between them")
    add("--elevation", type=angles, metavar="LOW,HIGH", help="of the views, in degrees; one angle gives a ring")
    add("--distance", type=float, help="of the views from the model's center (default: the model fills the image)")
    add("--random-views", action=argparse.BooleanOptionalAction, help="for each of many models (default: on)")
    add("--random-lighting", action=argparse.BooleanOptionalAction, help="for each of many models (default: on)")
    add("--cameras", metavar="FILE", help="of COLMAP, NeRF, nerfstudio or BOP; a directory may be named")
    add("--annotations", choices=("coco", "bop"), help="write masks, boxes and poses with the images")
    add("--millimeters-per-unit", type=float, metavar="N", help="for BOP (default: 1000, a scene in meters)")
    add("--sheet", metavar="FILE", help="write a contact sheet of a batch of models")

    add = parser.add_argument_group("comparisons").add_argument
    add("--compare", action="store_true", help="render the models in a row, with one camera, light and color range")
    add("--caption", action="append", metavar="TEXT", help="once for each model, or '' for none (default: the names)")

    add = parser.add_argument_group("movies").add_argument
    add("--turntable", type=int, metavar="FRAMES", help="one revolution in this many frames")
    add("--sequence", action="store_true", help="the models are the frames of one movie")
    add("--fps", type=float, help="frames per second")
    add("--frames", type=frame_range, metavar="A:B", help="from A inclusive to B exclusive")
    add("--shutter", type=float, metavar="SECONDS", help="motion blur, which needs several samples")
    add("--time", type=float, metavar="SECONDS", help="render a still of an animated scene")

    add = parser.add_argument_group("clusters").add_mutually_exclusive_group().add_argument
    add("--scheduler", metavar="ADDRESS", help="of a running Dask cluster")
    add("--workers", type=int, metavar="N", help="start a local cluster of N workers, one per GPU")


def _add_view_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("scene", nargs="?", metavar="SCENE", help="a model, a scene file, or a directory of them (default: a demo)")
    add("--port", type=int, metavar="N", help="on 127.0.0.1 (default: a free port)")
    add("--open", action="store_true", help="open the page in this machine's browser")
    add("--time", type=float, metavar="SECONDS", help="the initial time of an animation")
    _add_scene_arguments(parser)


def create_parser() -> argparse.ArgumentParser:
    """Return the parser of all subcommands. For `render` and `view`, its result has only the given options."""
    parser = ArgumentParser(prog="tairt", description="A fast ray tracer: images, labels and movies from 3D models.")
    parser.add_argument("--version", action="version", version=f"tairt {tairt.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    add_render_arguments(
        commands.add_parser(
            "render",
            help="render models and scenes",
            usage="%(prog)s [SCENE ...] [options]",
            argument_default=argparse.SUPPRESS,
        )
    )

    _add_view_arguments(
        commands.add_parser(
            "view",
            help="explore a model in a browser",
            usage="%(prog)s [SCENE] [options]",
            argument_default=argparse.SUPPRESS,
        )
    )

    add = commands.add_parser("info", help="print a model's statistics").add_argument
    add("model", metavar="MODEL")
    add("--json", action="store_true")
    add("--asset-root", metavar="DIRECTORY", help=ASSET_ROOT_HELP)

    add = commands.add_parser("convert", help="write a model as binary PLY, OBJ, glTF or GLB").add_argument
    add("model", metavar="MODEL")
    add("out", metavar="OUT")
    add("--center", "--centre", action="store_true", help=CENTER_HELP)
    add("--unit", action="store_true", help=UNIT_HELP)
    add("--up", default="y", metavar="AXIS", help="the model's up axis, which is rotated to +y")
    add("--weld", action="store_true", help="merge equal vertices")
    add("--normals", action="store_true", help="recompute the normals")
    add("--asset-root", metavar="DIRECTORY", help=ASSET_ROOT_HELP)

    for command in commands.choices.values():
        # Without this, argparse takes the values in "--view -30,20" and "--up -y" for options.
        command._negative_number_matcher = re.compile(r"-([\d.]|[xyzXYZ]$)")
    return parser
