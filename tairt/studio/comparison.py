"""Creates the scenes of a comparison: one studio for each model, all with the same camera, lights and color scale."""

import copy
import os
from collections.abc import Sequence

import attrs
import numpy as np

from tairt.core import validation
from tairt.core.errors import Error, error_context
from tairt.io.input_files import get_stem
from tairt.scene.colorbar import Colorbar
from tairt.scene.scene import Scene
from tairt.studio.instances import create_instances, normalize_instances, split_color_by
from tairt.studio.loading import LoadOptions, partition_options
from tairt.studio.motion import compute_motion_hull
from tairt.studio.scalars import is_colorbar_requested, unify_color_scales
from tairt.studio.studio import in_studio


def get_captions(models: Sequence[object], captions: Sequence[str] | None) -> tuple[str, ...]:
    """Return a caption for each of `models`. The default is the name of a file, and otherwise no text."""
    if captions is None:
        paths = [validation.to_path(model) if isinstance(model, str | os.PathLike) else None for model in models]
        stems = [get_stem(path) if path else "" for path in paths]
        return tuple(
            f"{path.absolute().parent.name}/{stem}" if path and stems.count(stem) > 1 else stem
            for path, stem in zip(paths, stems, strict=True)
        )
    with error_context("captions"):
        validation.check_type(captions, list, tuple)
        texts = tuple(validation.check_type(caption, str).strip() for caption in captions)
        if any(texts) and len(texts) != len(models):
            raise Error(f"expected one for each of the {len(models)} models, got {len(texts)}")
        return texts if any(texts) else ("",) * len(models)


def create_comparison_scenes(models: Sequence[object], options: LoadOptions) -> tuple[list[Scene], Colorbar | None]:
    """Create a scene for each of `models`, which are arguments of `in_studio`, and the color bar if one is requested.

    `center` and `unit` normalize each model on its own. The floor of each scene touches its model.
    """
    if options.get("lights"):
        raise Error("the option lights is for a single glTF file, not for a comparison")
    model_options, studio_options = partition_options(options, requires_color_by=False)
    color_by = model_options.pop("color_by", None)
    colormap = model_options.pop("colormap", None)
    value_range = model_options.pop("range", None)
    colorbar = studio_options.pop("colorbar", None)
    panels = []
    for index, (model, values) in enumerate(zip(models, split_color_by(color_by, len(models)), strict=True)):
        panels.append(create_instances(model, values, model_options, f"models[{index}]"))
    scale = None
    if is_colorbar_requested(colorbar) or any(option is not None for option in (color_by, colormap, value_range)):
        scale = unify_color_scales([item for panel in panels for item in panel], colorbar, colormap, value_range)

    center = studio_options.pop("center", False)
    unit = studio_options.pop("unit", False)
    hulls = []
    for panel in panels:
        if center or unit:
            normalize_instances(panel, None, center, unit)
        scene = Scene()
        for instance in panel:
            scene.add(copy.copy(instance))  # A scene replaces an animated model with its pose.
        hulls.append(compute_motion_hull(scene))
    studio_options.setdefault("outline", np.concatenate(hulls))
    scenes = [in_studio(panel, **studio_options) for panel in panels]
    for scene, hull in zip(scenes, hulls, strict=True):
        if (floor := scene.floor) and len(hull):
            height = (hull @ floor.normal).min() - (np.asarray(studio_options["outline"]) @ floor.normal).min()
            scene.floor = attrs.evolve(floor, point=floor.point + height * floor.normal)
    return scenes, scale if is_colorbar_requested(colorbar) else None
