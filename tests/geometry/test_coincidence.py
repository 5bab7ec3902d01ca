"""Of two coincident faces, the one that faces the ray is hit."""

import numpy as np
import pytest

import tairt
from tests.support.helpers import ARCH, create_renderer, create_scene, create_square

LAYOUTS = ("one mesh", "two meshes", "mirrored instance", "unequal sizes")


def create_grid(cell_count, half_size=1.0, is_reversed=False):
    """Return the vertices and faces of a square at z = 0 that faces +z or, if `is_reversed`, -z."""
    x, y = np.meshgrid(*[np.linspace(-half_size, half_size, cell_count + 1)] * 2)
    corners = np.arange(x.size).reshape(x.shape)[:-1, :-1].reshape(-1, 1)
    row = cell_count + 1
    offsets = [0, row, 1, 1, row, row + 1] if is_reversed else [0, 1, row + 1, 0, row + 1, row]
    return np.column_stack([x.ravel(), y.ravel(), np.zeros(x.size)]), (corners + offsets).reshape(-1, 3)


def transform_points(matrix, points):
    return points @ matrix[:3, :3].T + matrix[:3, 3]


def create_random_rotation(rng):
    return tairt.rotate(rng.uniform(0, 360), rng.normal(size=3))


def create_sheet(rng, layout, world_from_sheet):
    """Return a scene of two opposed, differently triangulated squares. That which faces +z is red, the other blue."""
    half_sizes = rng.permutation([1, 100]) if layout == "unequal sizes" else (1, 1)
    cell_counts = rng.choice([1, 2, 7, 60], 2)
    grids = [create_grid(cell_counts[k], half_sizes[k], is_reversed=k == 1) for k in range(2)]
    colors = [np.tile(color, (len(grid[1]), 1)) for color, grid in zip([(1, 0, 0), (0, 0, 1)], grids, strict=True)]
    if layout == "one mesh":
        faces = np.concatenate([grids[0][1], grids[1][1] + len(grids[0][0])])
        order = rng.permutation(len(faces))
        grids = [(np.concatenate([grids[0][0], grids[1][0]]), faces[order])]
        colors = [np.concatenate(colors)[order]]
    scene = create_scene()
    for index in rng.permutation(len(grids)):
        vertices, faces = grids[index]
        shape_from_sheet = create_random_rotation(rng) if rng.random() < 0.7 else np.eye(4)
        if layout == "mirrored instance" and index == 0:
            shape_from_sheet = shape_from_sheet @ tairt.scale((-1, 1, 1))
            faces = faces[:, ::-1]
        mesh = tairt.Mesh(transform_points(shape_from_sheet, vertices), faces, face_colors=colors[index])
        scene.add(mesh, tairt.Unlit(1), world_from_sheet @ np.linalg.inv(shape_from_sheet))
    return scene


def create_eye(rng, side):
    """Return a point on the `side` (1 or -1) of the sheet, from near to far and from head-on to 3 degrees."""
    azimuth = rng.uniform(0, 2 * np.pi)
    height = 10 ** rng.uniform(-1.3, 0)
    direction = np.array([np.cos(azimuth), np.sin(azimuth), 0]) * np.sqrt(1 - height**2) + (0, 0, side * height)
    return direction * 10 ** rng.uniform(0.3, 2)


def check_sheet(rng, layout, scale, offset):
    rotation = create_random_rotation(rng) if rng.random() < 0.7 else np.eye(4)
    world_from_sheet = tairt.translate((offset, -offset, offset)) @ tairt.scale(scale) @ rotation
    renderer = tairt.Renderer(create_sheet(rng, layout, world_from_sheet), ARCH)
    for side, color in ((1, (1, 0, 0)), (-1, (0, 0, 1))):
        sheet_eye = create_eye(rng, side)
        eye, target = transform_points(world_from_sheet, np.array([sheet_eye, (0, 0, 0)]))
        distance = np.linalg.norm(sheet_eye)
        fov = np.degrees(0.7 * abs(sheet_eye[2]) / distance**2)
        camera = tairt.Camera.look_at(eye, target, up=rotation[:3, 2] + 0.1, fov=fov, size=(24, 24))
        frame = renderer.render(camera, outputs=("albedo", "depth"))
        np.testing.assert_array_equal(frame.albedo, np.broadcast_to(color, (24, 24, 3)))
        heights = (camera.unproject(frame.depth) - target) @ rotation[:3, 2] / scale
        assert np.abs(heights).max() < 1e-6 * max(distance, 100 if layout == "unequal sizes" else 0)

        if not offset:  # the origins of `intersect` are float32
            origins = transform_points(world_from_sheet, np.array([create_eye(rng, side) for _ in range(300)]))
            targets = transform_points(world_from_sheet, rng.uniform(-0.9, 0.9, (300, 3)) * (1, 1, 0))
            hits = renderer.intersect(origins, targets - origins, details=True)
            assert (side * hits.normal @ rotation[:3, 2] > 0.999).all()
            np.testing.assert_allclose(hits.t, 1, rtol=3e-4)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-6, 0), (1e6, 0), (1, 5e6)])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_front_face_of_a_coincident_pair_is_hit(backend, layout, scale, offset):
    rng = np.random.default_rng([LAYOUTS.index(layout), int(scale), int(offset)])
    for _ in range(4):
        check_sheet(rng, layout, scale, offset)


def test_back_face_is_hit_if_it_is_nearer_by_more_than_rounding(backend):
    back = (create_square(), None, tairt.translate((0, 0, 2e-5)) @ tairt.rotate(180, (0, 1, 0)))
    camera = tairt.Camera.look_at((0.3, 0.2, 2), (0, 0, 0), fov=20, size=(16, 16))
    renderer = create_renderer(create_square(), back, camera=camera)
    assert (renderer.render(outputs="instance").instance == 1).all()
    assert renderer.intersect((0.1, 0.2, 2), (0, 0, -1)).instance == 1


def test_hits_stay_in_the_range_of_the_ray(backend):
    renderer = create_renderer(create_square())
    just_above, just_below = np.nextafter(np.float32(2), np.float32([3, 1]))
    for side in (1, -1):
        assert renderer.intersect((0.1, 0.2, 2 * side), (0, 0, -side), t_max=just_above).t == 2
        assert renderer.intersect((0.1, 0.2, 2 * side), (0, 0, -side), t_max=just_below).t == np.inf


@pytest.mark.parametrize("side", [1, -1])
def test_a_plane_follows_the_rule(backend, side):
    rotation = tairt.rotate(40, (1, 2, 0))
    normal = rotation[:3, 2]
    camera = tairt.Camera.look_at(2 * side * normal + 0.3, (0, 0, 0), fov=20, size=(16, 16))
    renderer = create_renderer((create_square(), None, rotation), tairt.Plane((0, 0, 0), -normal), camera=camera)
    expected_instance = 0 if side == 1 else 1
    assert (renderer.render(outputs="instance").instance == expected_instance).all()
    directions = camera.unproject(np.ones((16, 16))) - camera.eye
    assert (renderer.intersect(camera.eye, directions).instance == expected_instance).all()
