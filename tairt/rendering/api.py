"""One call from a file to an image."""

from collections.abc import Mapping
from typing import Any, Unpack, cast

from tairt.core.types import PathLike, ProgressCallback
from tairt.imaging.frame import Frame
from tairt.scene.camera import Camera
from tairt.scene.scene import Scene
from tairt.scene.settings import Settings, SettingsOptions
from tairt.scene.snapshot import Edits
from tairt.studio.loading import LoadOptions, get_gltf_camera_name, load, split_load_options


class RenderOptions(LoadOptions, SettingsOptions, total=False):  # type: ignore[misc]  # both have `integrator`
    """The keyword options of `load` and of `Renderer.render`."""

    settings: Settings | None
    time: float | None
    progress: ProgressCallback | None
    next_camera: Camera | str | None
    next_time: float | None
    next_edits: Edits | None
    out: Mapping[str, Any] | None
    as_tensors: bool


def render(
    source: PathLike | Scene,
    camera: Camera | str | None = None,
    *,
    arch: str = "auto",
    **options: Unpack[RenderOptions],
) -> Frame:
    """Render a scene, a scene file, or a model file in a studio.

    camera: a camera, or the name of one of the scene's or of a glTF file's; by default the scene's first.
    arch: "cpu", "cuda", or "auto" for a GPU where there is one.
    options: those of `Renderer.render` and, for a file, of `load`.
    """
    render_options = dict(options)
    if not isinstance(source, Scene):
        load_options, render_options = split_load_options(options)
        source = load(source, camera=get_gltf_camera_name(source, camera), **load_options)
        if isinstance(camera, Camera) and "size" in load_options:
            render_options["size"] = load_options["size"]  # `load` resizes only the scene's cameras

    from tairt.rendering.renderer import Renderer  # after loading, so that a bad file is reported without Taichi

    return Renderer(source, arch).render(camera, **cast(SettingsOptions, render_options))
