"""tairt: a fast ray tracer in Python and Taichi.

Each export is imported on first use, so `import tairt` loads neither NumPy nor Taichi. Type checkers and editors read
the imports under TYPE_CHECKING instead. A new export goes into those imports, `__all__` and `_EXPORTS_BY_MODULE`.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tairt.batch.cluster import connect, local_cluster
    from tairt.batch.datasets import render_views
    from tairt.batch.model_jobs import render_models
    from tairt.batch.movies import render_movie
    from tairt.batch.runner import Report
    from tairt.core.colormaps import colormap
    from tairt.core.errors import Error, Notice
    from tairt.core.transforms import rotate, scale, translate
    from tairt.imaging.comparison import Comparison
    from tairt.imaging.frame import Frame, Interrupted
    from tairt.imaging.video import Video
    from tairt.io.cameras import load_cameras
    from tairt.io.models.load import load_mesh, load_model
    from tairt.processing.convert import convert
    from tairt.processing.info import info
    from tairt.queries.all_hits import AllHits
    from tairt.queries.points import ClosestPoints
    from tairt.queries.rays import Hits
    from tairt.rendering.api import render
    from tairt.rendering.comparison import render_comparison
    from tairt.rendering.renderer import Renderer
    from tairt.scene.animation.animated_model import AnimatedModel
    from tairt.scene.animation.keyframes import Keyframes
    from tairt.scene.camera import Camera
    from tairt.scene.colorbar import Colorbar
    from tairt.scene.frustum import Frustum
    from tairt.scene.instance import Instance, Model
    from tairt.scene.lights import AmbientLight, AreaLight, DirectionalLight, Environment, PointLight, Portal, SpotLight
    from tairt.scene.lines import Arrows, Lines
    from tairt.scene.materials import Material, Phong, Unlit
    from tairt.scene.mesh import Mesh
    from tairt.scene.objects import ObjectInfo
    from tairt.scene.scene import Scene
    from tairt.scene.settings import Settings
    from tairt.scene.shapes import Floor, Plane, Points, Sphere
    from tairt.scene.textures import Texture
    from tairt.studio.camera_rigs import turntable, views
    from tairt.studio.demo_scene import demo
    from tairt.studio.loading import load, load_sequence
    from tairt.studio.studio import in_studio
    from tairt.viewer.api import Viewer, show_scene

__version__ = "0.1.0"

__all__ = [
    "AllHits",
    "AmbientLight",
    "AnimatedModel",
    "AreaLight",
    "Arrows",
    "Camera",
    "ClosestPoints",
    "Colorbar",
    "Comparison",
    "DirectionalLight",
    "Environment",
    "Error",
    "Floor",
    "Frame",
    "Frustum",
    "Hits",
    "Instance",
    "Interrupted",
    "Keyframes",
    "Lines",
    "Material",
    "Mesh",
    "Model",
    "Notice",
    "ObjectInfo",
    "Phong",
    "Plane",
    "PointLight",
    "Points",
    "Portal",
    "Renderer",
    "Report",
    "Scene",
    "Settings",
    "Sphere",
    "SpotLight",
    "Texture",
    "Unlit",
    "Video",
    "Viewer",
    "colormap",
    "connect",
    "convert",
    "demo",
    "in_studio",
    "info",
    "load",
    "load_cameras",
    "load_mesh",
    "load_model",
    "load_sequence",
    "local_cluster",
    "render",
    "render_comparison",
    "render_models",
    "render_movie",
    "render_views",
    "rotate",
    "scale",
    "show_scene",
    "translate",
    "turntable",
    "views",
]

_EXPORTS_BY_MODULE = {
    "tairt.batch.cluster": ("connect", "local_cluster"),
    "tairt.batch.datasets": ("render_views",),
    "tairt.batch.model_jobs": ("render_models",),
    "tairt.batch.movies": ("render_movie",),
    "tairt.batch.runner": ("Report",),
    "tairt.core.colormaps": ("colormap",),
    "tairt.core.errors": ("Error", "Notice"),
    "tairt.core.transforms": ("rotate", "scale", "translate"),
    "tairt.imaging.comparison": ("Comparison",),
    "tairt.imaging.frame": ("Frame", "Interrupted"),
    "tairt.imaging.video": ("Video",),
    "tairt.io.cameras": ("load_cameras",),
    "tairt.io.models.load": ("load_mesh", "load_model"),
    "tairt.processing.convert": ("convert",),
    "tairt.processing.info": ("info",),
    "tairt.queries.all_hits": ("AllHits",),
    "tairt.queries.points": ("ClosestPoints",),
    "tairt.queries.rays": ("Hits",),
    "tairt.rendering.api": ("render",),
    "tairt.rendering.comparison": ("render_comparison",),
    "tairt.rendering.renderer": ("Renderer",),
    "tairt.scene.animation.animated_model": ("AnimatedModel",),
    "tairt.scene.animation.keyframes": ("Keyframes",),
    "tairt.scene.camera": ("Camera",),
    "tairt.scene.colorbar": ("Colorbar",),
    "tairt.scene.frustum": ("Frustum",),
    "tairt.scene.instance": ("Instance", "Model"),
    "tairt.scene.lights": (
        "AmbientLight",
        "AreaLight",
        "DirectionalLight",
        "Environment",
        "PointLight",
        "Portal",
        "SpotLight",
    ),
    "tairt.scene.lines": ("Arrows", "Lines"),
    "tairt.scene.materials": ("Material", "Phong", "Unlit"),
    "tairt.scene.mesh": ("Mesh",),
    "tairt.scene.objects": ("ObjectInfo",),
    "tairt.scene.scene": ("Scene",),
    "tairt.scene.settings": ("Settings",),
    "tairt.scene.shapes": ("Floor", "Plane", "Points", "Sphere"),
    "tairt.scene.textures": ("Texture",),
    "tairt.studio.camera_rigs": ("turntable", "views"),
    "tairt.studio.demo_scene": ("demo",),
    "tairt.studio.loading": ("load", "load_sequence"),
    "tairt.studio.studio": ("in_studio",),
    "tairt.viewer.api": ("Viewer", "show_scene"),
}

# Hidden from type checkers, which would otherwise accept any misspelled name as an attribute.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module_name, exports in _EXPORTS_BY_MODULE.items():
            if name in exports:
                return getattr(importlib.import_module(module_name), name)
        raise AttributeError(f"module 'tairt' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
