"""The instances of a scene as flat arrays, with one row per copy of a shape."""

import functools
import operator
from collections.abc import Iterable

import attrs
import numpy as np

from tairt.core import limits, transforms
from tairt.core.arrays import compute_bounds, make_read_only, normalize_rows
from tairt.core.types import Array
from tairt.scene.animation.animated_model import PosedModel
from tairt.scene.base import SceneValue
from tairt.scene.file_order import PrimitiveIdMap
from tairt.scene.instance import Instance, Model, Shape, check_label_count, get_parts
from tairt.scene.materials import AnyMaterial, Material
from tairt.scene.mesh import Mesh
from tairt.scene.outliers import exclude_outliers
from tairt.scene.shapes import Plane, Points, Sphere

# The shape, material, transform, label and `cast_shadow` of an instance.
type InstanceState = tuple[Shape | Model, AnyMaterial | None, Array, int | Array, bool]

# Extracts an InstanceState from the __dict__ of an instance, in one step that no other thread can interrupt.
extract_instance_state = operator.itemgetter("shape", "material", "transform", "label", "cast_shadow")

DEFAULT_MATERIAL = Material()
WHITE_MATERIAL = Material(color=1)  # The default for a shape with colors, which it leaves unchanged.
RECORD_LENGTH = 5  # The int32 columns of a table.
HULL_POINT_BUDGET = 400_000  # For the whole table.
MIN_HULL_POINT_BUDGET = 256  # Per row. With fewer points, the corners of the AABB are used.

# The 26 unit vectors toward the faces, edges and corners of a cube.
CUBE_DIRECTIONS = normalize_rows(np.delete(np.indices((3, 3, 3)).reshape(3, -1).T - 1.0, 13, axis=0))


def has_colors(shape: Shape) -> bool:
    """Return whether `shape` has per-vertex, per-face or per-point colors."""
    return getattr(shape, "colors", None) is not None or getattr(shape, "face_colors", None) is not None


@attrs.frozen(eq=False, slots=False)
class InstanceTable(SceneValue):
    """Flattened instances. The row index is the value of the `instance` output.

    shapes, materials: the distinct shapes and materials. The materials are the scene's editable objects.
    shape_indices, material_indices: int32 (N,), into those lists.
    labels, object_ids: int32 (N,), the values of the `label` and the `object` output.
    shadow_flags: int32 (N,), 1 if the row casts shadows, else 0. world_from_shape: float64 (N, 4, 4).
    sibling_meshes: each group of two or more meshes that have the same transform within a model.
    """

    shapes: list[Shape]
    materials: list[AnyMaterial]
    shape_indices: Array
    material_indices: Array
    labels: Array
    object_ids: Array
    shadow_flags: Array
    world_from_shape: Array
    sibling_meshes: tuple[tuple[Mesh, ...], ...] = ()

    @functools.cached_property
    def primitive_id_map(self) -> PrimitiveIdMap:
        """The conversion from the rows of the shapes to the values of the `primitive` output."""
        return PrimitiveIdMap(self.shapes, self.shape_indices)

    @functools.cached_property
    def has_shadowless_rows(self) -> bool:
        """Whether any row has `cast_shadow=False`."""
        return not self.shadow_flags.all()

    def count_primitives(self, shape_type: type[Mesh] | type[Points]) -> int:
        """Count the triangles (for `Mesh`) or the points (for `Points`) of all rows."""
        array_name = "faces" if shape_type is Mesh else "xyz"
        primitive_counts = [len(getattr(shape, array_name, ())) for shape in self.shapes]
        return int(np.array(primitive_counts, dtype=np.int64)[self.shape_indices].sum())

    def has_same_content(self, other: "InstanceTable") -> bool:
        """Return whether `other` has equal rows that refer to the same shapes and materials."""
        return self is other or (
            self.shapes == other.shapes
            and self.materials == other.materials
            and self.sibling_meshes == other.sibling_meshes
            and np.array_equal(self.shape_indices, other.shape_indices)
            and np.array_equal(self.material_indices, other.material_indices)
            and np.array_equal(self.labels, other.labels)
            and np.array_equal(self.object_ids, other.object_ids)
            and np.array_equal(self.shadow_flags, other.shadow_flags)
            and np.array_equal(self.world_from_shape, other.world_from_shape)
        )

    def compute_hull_points(self) -> Array:
        """Compute world-space points (N, 3) whose convex hull approximates that of all shapes except planes.

        The far outliers of a point cloud are excluded, with a `Notice`.
        """
        point_budget = HULL_POINT_BUDGET // max(len(self.shape_indices), 1)
        if point_budget < MIN_HULL_POINT_BUDGET:
            return self._compute_aabb_corners()
        order = np.argsort(self.shape_indices, kind="stable")
        group_starts = np.searchsorted(self.shape_indices[order], range(1, len(self.shapes)))
        point_sets = [np.empty((0, 3))]
        for shape, matrices in zip(self.shapes, np.split(self.world_from_shape[order], group_starts), strict=False):
            if not isinstance(shape, Plane):
                points = _sample_hull_points(shape, point_budget) @ matrices[:, :3, :3].mT + matrices[:, None, :3, 3]
                point_sets.append(points.reshape(-1, 3))
        return np.concatenate(point_sets)

    def _compute_aabb_corners(self) -> Array:
        """Compute the world-space corners (8 N, 3) of the object-space AABB of each row that is not a plane."""
        is_bounded = np.array([not isinstance(shape, Plane) for shape in self.shapes])[self.shape_indices]
        bounds = np.array([np.zeros((2, 3)) if isinstance(shape, Plane) else shape.bounds for shape in self.shapes])
        corners = bounds[:, np.indices((2, 2, 2)).reshape(3, 8).T, range(3)][self.shape_indices[is_bounded]]
        matrices = self.world_from_shape[is_bounded]
        return (corners @ matrices[:, :3, :3].mT + matrices[:, None, :3, 3]).reshape(-1, 3)


def _sample_hull_points(shape: Mesh | Points | Sphere, point_budget: int) -> Array:
    """Select about `point_budget` object-space points of `shape`, including the extreme points along each axis."""
    if isinstance(shape, Sphere):
        return shape.center + shape.radius * CUBE_DIRECTIONS
    points = shape.get_referenced_vertices() if isinstance(shape, Mesh) else shape.xyz
    sample_size = point_budget if isinstance(shape, Mesh) else point_budget // len(CUBE_DIRECTIONS)
    indices = np.arange(0, len(points), -(-len(points) // sample_size))
    indices = np.concatenate([indices, *([column.argmin(), column.argmax()] for column in points.T)])
    if isinstance(shape, Mesh):
        return points[indices]
    indices = indices if shape.is_fully_framed else exclude_outliers(points, indices)
    radii = np.broadcast_to(shape.radius, len(points))[indices, None, None]
    return (points[indices, None] + radii * CUBE_DIRECTIONS).reshape(-1, 3)


def _group_sibling_meshes(models: Iterable[Model]) -> tuple[tuple[Mesh, ...], ...]:
    """Return the `sibling_meshes` of `InstanceTable`."""
    groups: dict[tuple[Model, bytes], list[Mesh]] = {}
    for model in models:
        for part in model.parts:
            if isinstance(part.shape, Mesh):
                groups.setdefault((model, part.model_from_shape.tobytes()), []).append(part.shape)
    return tuple(dict.fromkeys(tuple(meshes) for meshes in groups.values() if len(meshes) > 1))


def build_instance_table(states: Iterable[InstanceState], materials: Iterable[AnyMaterial] = ()) -> InstanceTable:
    """Expand each instance into one row per transform and part. The table's materials start with `materials`."""
    shape_indices: dict[Shape, int] = {}
    material_indices = {material: index for index, material in enumerate(materials)}

    def get_material_index(shape: Shape, material: AnyMaterial | None) -> int:
        material = material or (WHITE_MATERIAL if has_colors(shape) else DEFAULT_MATERIAL)
        return material_indices.setdefault(material, len(material_indices))

    @functools.cache
    def get_indices(shape: Shape, material: AnyMaterial | None) -> tuple[int, int]:
        return shape_indices.setdefault(shape, len(shape_indices)), get_material_index(shape, material)

    # A record is (shape index, material index, label, object id, shadow flag). Consecutive single-row instances are
    # collected in a flat list, which is far faster than an array for each.
    record_blocks = []
    pending_records: list[int] = []
    matrix_blocks = [np.empty((0, 4))]
    models: dict[Model, None] = {}  # an ordered set
    row_count = 0
    object_count = 0

    def flush_records() -> None:
        record_blocks.append(np.array(pending_records, dtype=np.int32).reshape(-1, RECORD_LENGTH))
        pending_records.clear()

    for shape, material, transform, label, cast_shadow in states:
        if transform.ndim == 2 and isinstance(label, int) and not isinstance(shape, Model):
            pending_records += get_indices(shape, material)
            pending_records += (label, object_count, cast_shadow)
            matrix_blocks.append(transform)
            row_count += 1
            object_count += 1
            continue
        if isinstance(shape, PosedModel):  # With the materials of hidden parts, every frame has the same kernels.
            for bind_shape, part_material in zip(shape.animation.shapes, shape.materials, strict=True):
                get_material_index(bind_shape, material or part_material)
        matrices = transform.reshape(-1, 1, 4, 4)
        check_label_count(label, len(matrices))
        first_object_id = object_count
        object_count += len(matrices)  # A model without visible parts keeps its ids.
        parts = get_parts(shape)
        if not parts:
            continue
        flush_records()
        row_count += len(matrices) * len(parts)
        limits.check_limit(row_count, limits.MAX_INSTANCE_COUNT, "instances")
        records = np.empty((len(matrices), len(parts), RECORD_LENGTH), dtype=np.int32)
        records[..., :2] = [get_indices(part.shape, material or part.material) for part in parts]
        records[..., 2] = np.reshape(label, (-1, 1))
        records[..., 3] = np.arange(first_object_id, object_count)[:, None]
        records[..., 4] = cast_shadow
        record_blocks.append(records.reshape(-1, RECORD_LENGTH))
        if isinstance(shape, Model):
            models[shape] = None
            matrices = matrices @ np.array([part.model_from_shape for part in parts])
        matrix_blocks.append(matrices.reshape(-1, 4))
    flush_records()
    limits.check_limit(row_count, limits.MAX_INSTANCE_COUNT, "instances")
    shape_column, material_column, labels, object_ids, shadow_flags = make_read_only(np.concatenate(record_blocks)).T
    return InstanceTable(
        shapes=list(shape_indices),
        materials=list(material_indices),
        shape_indices=shape_column,
        material_indices=material_column,
        labels=labels,
        object_ids=object_ids,
        shadow_flags=shadow_flags,
        world_from_shape=make_read_only(np.concatenate(matrix_blocks)).reshape(-1, 4, 4),
        sibling_meshes=_group_sibling_meshes(models),
    )


def flatten_instances(instances: Iterable[Instance]) -> InstanceTable:
    """Build the table of `instances` in their current state."""
    return build_instance_table(extract_instance_state(instance.__dict__) for instance in instances)


def normalize_height(model: Model, height: float) -> Model:
    """Scale `model` to a y extent of `height`, and move the bottom center of its AABB to the origin.

    If the y extent is 0, the largest extent is scaled to `height` instead.
    """
    lower, upper = compute_bounds(flatten_instances([Instance(model)]).compute_hull_points())
    extent = upper - lower
    bottom_center = np.array([(lower[0] + upper[0]) / 2, lower[1], (lower[2] + upper[2]) / 2])
    scale_factor = height / (extent[1] or extent.max() or 1)
    return model.transformed(transforms.scale(scale_factor) @ transforms.translate(-bottom_center))
