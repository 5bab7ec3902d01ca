"""Reads TOML scenes. The keys of a table are the parameters of the class or function that it describes."""

import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tairt.core import validation
from tairt.core.errors import Error, error_context, make_unknown_name_error
from tairt.io.input_files import read_text, register_input_file
from tairt.io.models.load import load_model
from tairt.io.parsing import wrap_parse_errors
from tairt.io.scenes.toml_tables import (
    Factory,
    Table,
    call_factory,
    check_keys,
    check_nesting_depth,
    copy_table,
    get_parameters,
    parse_curves,
    pop_factory,
)
from tairt.scene import lights
from tairt.scene.animation.tracks import POSE_ATTRIBUTES, compose_transform
from tairt.scene.camera import Camera
from tairt.scene.instance import Instance, Model
from tairt.scene.instance_table import normalize_height
from tairt.scene.materials import AnyMaterial, Material, Phong, Unlit
from tairt.scene.mesh import Mesh
from tairt.scene.scene import Scene
from tairt.scene.settings import Settings
from tairt.scene.shapes import Floor, Plane, Points, Sphere
from tairt.scene.textures import Texture

FORMAT_VERSION = 1
TOP_LEVEL_KEYS = (
    "version duration studio settings camera cameras environment floor meshes materials objects lights".split()
)
INSTANCE_KEYS = ("label", "name", "category", "cast_shadow")
SHAPE_FACTORIES: dict[str, Factory] = {"sphere": Sphere, "plane": Plane, "points": Points}
MATERIAL_FACTORIES: dict[str, Factory] = {"material": Material, "phong": Phong, "unlit": Unlit}
TEXTURE_FACTORIES: dict[str, Factory] = {"image": Texture, "checker": Texture.checker}
CAMERA_FACTORIES: dict[str, Factory] = {
    "look_at": Camera.look_at,
    "opencv": Camera.from_opencv,
    "opengl": Camera.from_opengl,
    "matrix": Camera,
}
LIGHT_FACTORIES: dict[str, Factory] = {
    "point": lights.PointLight,
    "spot": lights.SpotLight,
    "directional": lights.DirectionalLight,
    "area": lights.AreaLight,
    "ambient": lights.AmbientLight,
    "portal": lights.Portal,
}


def read_toml(path: Path, create_studio: Callable[[Table], Scene] | None = None) -> Scene:
    """Read a TOML scene. The paths in it are relative to its directory.

    create_studio: returns the scene of the `[studio]` table, which the other tables extend.
    """
    with error_context(path):
        text = read_text(path)
        with wrap_parse_errors("TOML"):
            document = tomllib.loads(text)
        check_nesting_depth(document)
        if "version" not in document:
            raise Error(f"the key 'version' is missing; expected version = {FORMAT_VERSION}")
        if document["version"] != FORMAT_VERSION:
            raise Error(f"version {document['version']!r} is not supported; expected version = {FORMAT_VERSION}")
        check_keys(document, TOP_LEVEL_KEYS)
        return _SceneReader(path.parent, document).read_scene(create_studio)


class _SceneReader:
    def __init__(self, directory: Path, document: Table) -> None:
        self._directory = directory
        self._document = document
        self._scene = Scene()
        self._meshes: dict[str, Mesh | Model] = {}
        self._materials: dict[str, AnyMaterial] = {}
        self._textures: dict[str, Texture] = {}  # The key is the repr of the texture's TOML value.

    def read_scene(self, create_studio: Callable[[Table], Scene] | None) -> Scene:
        if create_studio and (studio_table := self._read_section("studio", self._resolve_studio_paths)) is not None:
            with error_context("studio"):
                self._scene = create_studio(studio_table)
        scene = self._scene
        if "camera" in self._document or "cameras" in self._document:
            scene.remove_cameras()
        scene.duration = self._document.get("duration")
        self._read_section("settings", self._update_settings)
        self._read_section("camera", lambda table: self._add_camera("camera", table))
        self._read_section("environment", self._set_environment)
        scene.floor = self._read_section("floor", lambda table: call_factory(Floor, table)) or scene.floor
        self._read_named_tables("cameras", self._add_camera)
        if not scene.cameras:
            raise Error("the scene has no [camera]")
        self._read_table_array("lights", self._add_light)
        self._materials = self._read_named_tables("materials", lambda _, table: self._create_material(table))
        self._meshes = self._read_named_tables("meshes", lambda _, table: self._create_mesh(table))
        self._read_table_array("objects", self._add_object)
        return scene

    def _read_section[T](self, section: str, read_table: Callable[[Table], T]) -> T | None:
        """Call `read_table` for `[section]`, if the document has it."""
        with error_context(section):
            return read_table(copy_table(self._document[section])) if section in self._document else None

    def _read_named_tables[T](self, section: str, read_table: Callable[[str, Table], T]) -> dict[str, T]:
        """Call `read_table` for each `[section.NAME]`, and return the results by name."""
        results = {}
        for name, value in (self._read_section(section, copy_table) or {}).items():
            with error_context(f"{section}.{name}"):
                results[name] = read_table(name, copy_table(value))
        return results

    def _read_table_array(self, section: str, read_table: Callable[[Table], None]) -> None:
        """Call `read_table` for each `[[section]]`. Error messages number them from 1."""
        values = self._document.get(section, [])
        if not isinstance(values, list):
            raise Error(f"{section}: expected an array of tables, each under [[{section}]]")
        for position, value in enumerate(values, 1):
            with error_context(f"{section}[{position}]"):
                read_table(copy_table(value))

    def _join_path(self, value: object) -> Path:
        if not isinstance(value, str) or "\0" in value:
            raise Error(f"expected a file name, got {value!r:.60}")
        return self._directory / value.replace("\\", "/")

    def _resolve_path(self, table: Table, key: str) -> None:
        """Replace the file name `table[key]`, if present, with its path, and register that as an input."""
        if key not in table:
            return
        with error_context(key):
            path = self._join_path(table[key])
            with error_context(path):
                table[key] = register_input_file(path)

    def _resolve_model_options(self, table: Table) -> None:
        """Convert the values of `table` to arguments of `load_model`."""
        self._resolve_path(table, "path")
        if "asset_root" in table:
            with error_context("asset_root"):
                table["asset_root"] = self._join_path(table["asset_root"])
        if table.get("crease") is False:  # TOML has no null.
            table["crease"] = None

    def _resolve_studio_paths(self, table: Table) -> Table:
        self._resolve_model_options(table)
        if isinstance(source := table.get("environment"), str) and not source.startswith("#"):
            self._resolve_path(table, "environment")
        return table

    def _update_settings(self, table: Table) -> None:
        check_keys(table, get_parameters(Settings))
        self._scene.settings = self._scene.settings.updated(**table)

    def _create_animated(self, factory: Factory, table: Table) -> Any:
        """Create an object with its values at time 0, and add its keyframes to the scene."""
        curves = parse_curves(table)
        scene_object = call_factory(factory, table | {key: curve(0) for key, curve in curves.items()})
        self._scene.animate(scene_object, **curves)
        return scene_object

    def _add_camera(self, name: str, table: Table) -> None:
        factory = pop_factory(table, CAMERA_FACTORIES, "look_at")
        curves = parse_curves(table)
        if curves and factory != Camera.look_at:
            raise Error(f"{', '.join(curves)}: keyframes require type = 'look_at'")
        self._scene.cameras[name] = call_factory(factory, table | {key: curve(0) for key, curve in curves.items()})
        if curves:
            self._scene.animate_camera(None, name, **table | curves)

    def _set_environment(self, table: Table) -> None:
        if isinstance(source := table.get("source"), str) and not source.startswith("#"):
            self._resolve_path(table, "source")
        self._scene.environment = self._create_animated(lights.Environment, table)

    def _add_light(self, table: Table) -> None:
        self._scene.add(self._create_animated(pop_factory(table, LIGHT_FACTORIES), table))

    def _get_texture(self, value: object) -> Texture:
        """Return the texture for a file name or a table. Equal values share one texture."""
        key = repr(value)
        if key not in self._textures:
            table = {"image": value} if isinstance(value, str) else copy_table(value)
            factory = pop_factory(table, TEXTURE_FACTORIES, "image")
            self._resolve_path(table, "image")
            self._textures[key] = call_factory(factory, table)
        return self._textures[key]

    def _create_material(self, table: Table) -> AnyMaterial:
        factory = pop_factory(table, MATERIAL_FACTORIES, "material")
        for key in table:
            if key.endswith("texture") and key in get_parameters(factory):
                with error_context(key):
                    table[key] = self._get_texture(table[key])
        return self._create_animated(factory, table)

    def _create_mesh(self, table: Table) -> Mesh | Model:
        if "vertices" in table or "faces" in table:
            return call_factory(Mesh, table)
        check_keys(table, [*get_parameters(load_model), "height"])
        with error_context("height"):
            height = validation.make_optional(validation.to_positive)(table.pop("height", None))
        self._resolve_model_options(table)
        model = call_factory(load_model, table)
        return model if height is None else normalize_height(model, height)

    def _add_object(self, table: Table) -> None:
        shape_keys = ["mesh", *SHAPE_FACTORIES]
        check_keys(table, [*shape_keys, "material", "transform", *INSTANCE_KEYS, *POSE_ATTRIBUTES])
        present_keys = [key for key in shape_keys if key in table]
        if len(present_keys) != 1:
            raise Error(f"expected exactly one of {', '.join(shape_keys)}, got {', '.join(present_keys) or 'none'}")
        shape_key = present_keys[0]
        with error_context(shape_key):
            if shape_key == "mesh":
                shape = _resolve_reference(table["mesh"], self._meshes, self._create_mesh)
            else:
                shape = call_factory(SHAPE_FACTORIES[shape_key], table[shape_key])
        material = None
        if "material" in table:
            with error_context("material"):
                material = _resolve_reference(table["material"], self._materials, self._create_material)
        options = {key: table[key] for key in INSTANCE_KEYS if key in table}
        instance = self._scene.add(Instance(shape, material, table.get("transform"), **options))
        pose = {key: table[key] for key in POSE_ATTRIBUTES if key in table}
        if curves := parse_curves(pose):
            self._scene.animate(instance, **pose | curves)
        elif pose:
            instance.transform = compose_transform(instance.transform, **pose)


def _resolve_reference[T](value: object, definitions: dict[str, T], create_inline: Callable[[Table], T]) -> T:
    """Return the definition named `value`, or create one if `value` is an inline table."""
    if not isinstance(value, str):
        return create_inline(copy_table(value))
    if value not in definitions:
        raise make_unknown_name_error("name", value, definitions)
    return definitions[value]
