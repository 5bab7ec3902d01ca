"""The pickled form of a task, which is sent to a worker, and whose digest identifies the task in a manifest."""

import functools
import hashlib
import io
import pickle
import weakref
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import attrs
import numpy as np

from tairt import __version__
from tairt.batch.instance_digest import PLAIN_TYPES, InstanceDigester
from tairt.batch.tasks import RenderTask, freeze_task
from tairt.core.errors import error_context
from tairt.core.types import Array
from tairt.io.input_files import get_suffix, read_bytes
from tairt.io.manifest import DIGEST_LENGTH, compute_digest
from tairt.scene.animation.animated_model import Animation
from tairt.scene.mesh import Mesh
from tairt.scene.shapes import Points
from tairt.scene.textures import Texture

MIN_ASSET_BYTES = 1 << 14  # a smaller array is pickled with its task
MIN_BUNDLE_OBJECT_COUNT = 256  # fewer materials and analytic shapes are pickled with their task
PICKLE_PROTOCOL = 4

# The large, immutable parts of a scene. A path is that of an image, and bytes are the content of a `Bundle`.
type Asset = Mesh | Points | Animation | Texture | Array | Path | bytes


class Bundle(NamedTuple):
    """The pickled list of a scene's materials and analytic shapes, which successive tasks share while it is unchanged.

    assets: the pickle itself, under `digest`, and those that it refers to.
    """

    digest: str
    assets: dict[str, Asset]


class AssetRegistry:
    """Computes the content digest of each asset once.

    Attribute: `instance_digester`, for the successive tasks of a job.
    """

    # Besides large arrays. A texture is not among them, so that textures with one image share its asset.
    asset_types: tuple[type, ...] = (Mesh, Points, Animation, Path)

    def __init__(self) -> None:
        self._digests_by_id: dict[int, str] = {}
        self._digests_by_path: dict[Path, str] = {}
        self._bundle: Bundle | None = None
        self.instance_digester = InstanceDigester(self.encode_object)

    def is_asset(self, value: object) -> bool:
        if isinstance(value, np.ndarray):  # transforms change with every frame
            return value.nbytes >= MIN_ASSET_BYTES and value.shape[-2:] != (4, 4)
        return isinstance(value, self.asset_types)

    def get_digest(self, asset: Asset) -> str:
        if isinstance(asset, Path):
            if asset not in self._digests_by_path:
                self._digests_by_path[asset] = self._compute_file_digest(asset)
            return self._digests_by_path[asset]
        if id(asset) not in self._digests_by_id:
            self._digests_by_id[id(asset)] = compute_asset_digest(self._list_values(asset))
            weakref.finalize(asset, self._digests_by_id.pop, id(asset))
        return self._digests_by_id[id(asset)]

    def encode_object(self, value: Any) -> bytes:
        """Return bytes that identify the content of `value`, in which each asset is its digest."""
        if self.is_asset(value):
            return self.get_digest(value).encode()
        return _pickle_object(value, lambda item: self.get_digest(item) if self.is_asset(item) else None)

    def register_asset(self, assets: dict[str, Asset], value: Any) -> str | None:
        """If `value` is an asset, add it to `assets` and return its digest. Otherwise return None."""
        if not self.is_asset(value):
            return None
        digest = self.get_digest(value)
        assets[digest] = value
        return digest

    def get_bundle(self, objects: list[object], digest: str) -> Bundle:
        """Return the bundle of `objects`, which are pickled only if `digest` differs from that of the last call."""
        if self._bundle is None or self._bundle.digest != digest:
            assets: dict[str, Asset] = {}
            content = _pickle_object(objects, functools.partial(self.register_asset, assets), use_memo=True)
            self._bundle = Bundle(digest, assets | {digest: content})
        return self._bundle

    def _compute_file_digest(self, path: Path) -> str:
        with error_context(path):
            return compute_digest(get_suffix(path).encode() + read_bytes(path))

    def _get_state(self, asset: Any) -> dict[str, object]:
        return attrs.asdict(asset, recurse=False)

    def _list_values(self, asset: Asset) -> Iterable[object]:
        """List the values that the digest of `asset` covers."""
        if not isinstance(asset, Animation):
            return [asset] if isinstance(asset, np.ndarray) else self._get_state(asset).values()
        return [_pickle_object(asset, self._get_nested_digest)]

    def _get_nested_digest(self, value: object) -> str | None:
        return self.get_digest(value) if isinstance(value, Mesh | Points | np.ndarray) else None


def _pickle_object(
    value: object,
    get_persistent_id: Callable[[Any], object],
    pickler_class: type[pickle.Pickler | pickle._Pickler] = pickle.Pickler,
    use_memo: bool = False,
) -> bytes:
    stream = io.BytesIO()
    pickler = pickler_class(stream, protocol=PICKLE_PROTOCOL)
    pickler.persistent_id = get_persistent_id  # type: ignore[method-assign]
    pickler.fast = not use_memo
    pickler.dump(value)
    return stream.getvalue()


def compute_asset_digest(values: Iterable[object]) -> str:
    hasher = hashlib.sha256()
    for value in values:
        if isinstance(value, np.ndarray):
            hasher.update(repr((value.dtype.str, value.shape)).encode())
            hasher.update(np.ascontiguousarray(value).data)
        elif isinstance(value, tuple) and any(isinstance(item, np.ndarray) for item in value):
            hasher.update(compute_asset_digest(value).encode())  # the repr of an array omits most elements
        else:
            hasher.update(repr(value).encode())
    return hasher.hexdigest()[:DIGEST_LENGTH]


class SerializedTask:
    """A frozen task as a small pickle that refers to its assets by digest. Use it before the scene is edited.

    assets: those that `content` refers to, by digest. Reading `content` fills it.
    """

    def __init__(self, task: RenderTask, registry: AssetRegistry) -> None:
        self.frozen_task = freeze_task(task)
        self.assets: dict[str, Asset] = {}
        self._registry = registry
        self._bundle_references: dict[int, tuple[str, int]] = {}  # by the id of an object
        self._relative_path = Path(task.path.name)

    def with_registry(self, registry: AssetRegistry) -> "SerializedTask":
        """Return a task whose assets have the digests of `registry`."""
        return SerializedTask(self.frozen_task, registry)

    @functools.cached_property
    def content(self) -> bytes:
        digester = self._registry.instance_digester
        digester.compute_digest(self.frozen_task.scene.instances)
        objects, digest = digester.list_small_objects()
        if len(objects) >= MIN_BUNDLE_OBJECT_COUNT:
            bundle = self._registry.get_bundle(objects, digest.hex()[:DIGEST_LENGTH])
            self.assets.update(bundle.assets)
            self._bundle_references = {id(value): (bundle.digest, index) for index, value in enumerate(objects)}
        return self.pickle_task(pickle.Pickler, use_memo=True)

    @functools.cached_property
    def fingerprint(self) -> str:
        """A digest of the scene, its assets and the settings. It does not depend on which equal objects are shared."""
        task = self.frozen_task
        registry = self._registry
        instance_digest = registry.instance_digester.compute_digest(task.scene.instances)
        scene = task.scene._copy_with({"_instances": {}})
        options = (task.settings, task.depth_scale, task.next_camera, task.annotator)
        remainder = (task.path.name, scene, task.camera, options)
        return compute_digest(__version__.encode() + instance_digest + registry.encode_object(remainder))

    def pickle_task(self, pickler_class: type[pickle.Pickler | pickle._Pickler], use_memo: bool) -> bytes:
        task = replace(self.frozen_task, path=self._relative_path)
        return _pickle_object(task, self._get_reference, pickler_class, use_memo)

    def _get_reference(self, value: Any) -> str | tuple[str, int] | None:
        """Return the digest of an asset, the bundle's digest and the index of a bundled object, and otherwise None."""
        if type(value) in PLAIN_TYPES or value is self._relative_path:
            return None
        return self._bundle_references.get(id(value)) or self._registry.register_asset(self.assets, value)


def deserialize_task(
    content: bytes, assets: Mapping[str, Any], bundles: dict[str, list[object]] | None = None
) -> RenderTask:
    """Restore the task from `SerializedTask.content` and its assets by digest.

    bundles: keeps the objects of the latest bundle between calls, so that a renderer finds them unchanged.
    """
    cache = {} if bundles is None else bundles
    used_bundles: dict[str, list[object]] = {}

    def resolve_reference(reference: str | tuple[str, int]) -> object:
        if isinstance(reference, str):
            return assets[reference]
        digest, index = reference
        if digest not in used_bundles:
            used_bundles[digest] = cache.get(digest) or _unpickle_object(assets[digest], assets.__getitem__)
        return used_bundles[digest][index]

    task = _unpickle_object(content, resolve_reference)
    cache.clear()
    cache.update(used_bundles)
    return task


def _unpickle_object(content: bytes, resolve_reference: Callable[[Any], object]) -> Any:
    unpickler = pickle.Unpickler(io.BytesIO(content))
    unpickler.persistent_load = resolve_reference  # type: ignore[method-assign]
    return unpickler.load()
