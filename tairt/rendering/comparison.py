"""Renders several models side by side."""

from collections.abc import Sequence
from typing import Unpack, cast

from tairt.core import validation
from tairt.core.errors import Error, error_context
from tairt.core.types import ProgressCallback
from tairt.imaging.comparison import Comparison
from tairt.imaging.frame import Frame
from tairt.rendering.api import RenderOptions
from tairt.scene.scene import Scene
from tairt.scene.settings import SettingsOptions
from tairt.studio.comparison import create_comparison_scenes, get_captions
from tairt.studio.loading import split_load_options


def render_panels(
    scenes: Sequence[Scene], arch: str, progress: ProgressCallback | None, options: SettingsOptions
) -> list[Frame]:
    """Render each of `scenes` with the `options` of `Renderer.render`."""
    from tairt.rendering.renderer import Renderer  # after loading, so that a bad file is reported without Taichi

    frames: list[Frame] = []

    def report_progress(fraction: float) -> None:
        if progress:
            progress((len(frames) + fraction) / len(scenes))

    for scene in scenes:
        frames.append(Renderer(scene, arch).render(progress=report_progress, **options))
    return frames


def render_comparison(
    models: Sequence[object],
    captions: Sequence[str] | None = None,
    *,
    arch: str = "auto",
    **options: Unpack[RenderOptions],
) -> Comparison:
    """Render `models` in a row, with one camera that frames them all, one light and one color scale.

    models: each is what `in_studio` accepts. They keep their coordinates, unless `center` or `unit` normalizes each.
    captions: a text for each model, or [] for none. The default is the names of the files.
    arch: "cpu", "cuda", or "auto" for a GPU where there is one.
    options: those of `render`. `size` is that of each model's image. `color_by` may be a list with an entry for each.
    """
    with error_context("models"):
        if not validation.check_type(models, list, tuple):
            raise Error("expected at least one model, got an empty list")
    captions = get_captions(models, captions)
    load_options, render_options = split_load_options(options)
    scenes, colorbar = create_comparison_scenes(models, load_options)
    progress = render_options.pop("progress", None)
    frames = render_panels(scenes, arch, progress, cast(SettingsOptions, render_options))
    return Comparison.from_frames(frames, captions, colorbar)
