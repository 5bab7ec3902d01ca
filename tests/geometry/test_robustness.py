"""Watertightness, self-intersection, scale invariance and degenerate meshes."""

import numpy as np
import pytest

import tairt
from tests.support.brute_force import intersect_brute_force
from tests.support.helpers import create_cube, create_icosphere, create_renderer
from tests.support.triangle_soups import create_random_triangles, create_soup

parametrize_scale_and_offset = pytest.mark.parametrize(
    ("scale", "offset"), [(1e-6, 0), (1e-3, 0), (1, 0), (1e3, 0), (1e6, 0), (1, 4e6)]
)


def create_perturbed_sphere(scale, offset):
    """Return a closed mesh, a point inside it, and points on its edges (N, 3), which start with its vertices."""
    sphere = create_icosphere(3)
    vertices = sphere.vertices * np.random.default_rng(0).uniform(0.9, 1.1, (len(sphere.vertices), 1)) * scale + offset
    triangles = vertices[sphere.faces]
    edges = np.roll(triangles, 1, axis=1) - triangles
    edge_points = [(triangles + fraction * edges).reshape(-1, 3) for fraction in (0.5, 0.137)]
    interior_point = np.array([0.11, -0.07, 0.05]) * scale + offset
    return tairt.Mesh(vertices, sphere.faces), interior_point, np.vstack([vertices, *edge_points])


@parametrize_scale_and_offset
def test_single_rays_are_watertight(backend, scale, offset):
    mesh, origin, targets = create_perturbed_sphere(scale, offset)
    renderer = create_renderer(mesh)
    np.testing.assert_allclose(renderer.intersect(origin, targets - origin).t, 1, rtol=1e-4)
    assert renderer.occluded(origin, targets - origin).all()


@parametrize_scale_and_offset
def test_packets_are_watertight(scale, offset):
    mesh, origin, targets = create_perturbed_sphere(scale, offset)
    renderer = create_renderer(mesh)
    vertex_count = len(mesh.vertices)
    for target in [*targets[:vertex_count], *targets[vertex_count::12]]:
        # The center pixel's ray passes through `target`, and the others within a few ulps of it.
        camera = tairt.Camera.look_at(origin, target, fov=1e-4, size=(7, 7))
        assert np.isfinite(renderer.render(camera, outputs="depth").depth).all()


def test_rays_exactly_on_grid_edges_hit():
    x, y = np.meshgrid(*[np.arange(-17, 18)] * 2)
    first = np.arange(35 * 35).reshape(35, 35)[:-1, :-1]
    faces = np.stack([first, first + 1, first + 36, first, first + 36, first + 35], axis=-1).reshape(-1, 3)
    renderer = create_renderer(tairt.Mesh(np.dstack([x, y, 0 * x]).reshape(-1, 3), faces))
    camera = tairt.Camera.from_opencv([[14, 0, 32], [0, 14, 32], [0, 0, 1]], np.eye(3), (0, 0, 7), (65, 65))
    np.testing.assert_allclose(renderer.render(camera, outputs="depth").depth, 7, rtol=1e-6)


@parametrize_scale_and_offset
@pytest.mark.parametrize(
    "shape", [create_icosphere(2), tairt.Sphere(), tairt.Plane(normal=(1, 2, 3))], ids=["mesh", "sphere", "plane"]
)
def test_ray_from_convex_surface_has_no_self_intersection(scale, offset, shape):
    rng = np.random.default_rng(1)
    renderer = create_renderer((shape, None, tairt.translate([offset] * 3) @ tairt.rotate(20) @ tairt.scale(scale)))
    eye = np.array([1, 2, 3]) * scale + offset
    hits = renderer.intersect(eye, rng.normal(0, 0.3, (4000, 3)) * scale + offset - eye, details=True)
    points = hits.position[hits.hit]
    directions = rng.normal(size=points.shape)
    cosines = (directions * hits.normal[hits.hit]).sum(axis=1) / np.linalg.norm(directions, axis=1)
    directions *= np.sign(cosines)[:, None]
    assert len(points) > 3000
    assert not renderer.occluded(points, directions)[np.abs(cosines) > 0.01].any()


def render_transformed_scene(scale, offset, integrator):
    transform = tairt.translate((offset / 8, 0, offset)) @ tairt.scale(scale)
    eye, target, light_position = (transform[:3] @ [*point, 1] for point in ((2, 2, 5), (0, 0, 0), (-2, 4, 3)))
    renderer = create_renderer(
        (create_icosphere(2, smooth=True), None, transform),
        (tairt.Plane((0, -1, 0)), None, transform),
        (tairt.Sphere((1.6, -0.5, 0), 0.5), tairt.Phong(diffuse=0, glass=True), transform),
        tairt.PointLight(light_position, 40 * scale**2),
        camera=tairt.Camera.look_at(eye, target, size=(48, 48)),
    )
    return renderer.render(integrator=integrator).image().astype(int)


@parametrize_scale_and_offset
@pytest.mark.parametrize("integrator", ["whitted", "path"])
def test_image_is_invariant_to_scale_and_offset(any_material, scale, offset, integrator):
    difference = render_transformed_scene(scale, offset, integrator) - render_transformed_scene(1, 0, integrator)
    assert (np.abs(difference).max(axis=-1) <= 1).mean() > 0.99


@pytest.mark.parametrize("distance", [1e5, -1e7, 1e13])
@pytest.mark.parametrize("distant_count", [1, 5])
def test_distant_objects_do_not_reduce_the_precision_near_the_viewpoint(any_material, distance, distant_count):
    def add_objects(offset, count):
        transforms = [tairt.translate(np.add((0, 0, 40 * index), offset)) for index in range(count)]
        renderer.scene.add(tairt.Sphere(), transform=transforms)

    camera = tairt.Camera.look_at((3, 1, 3), (0, 0, 0), size=(48, 48))
    renderer = create_renderer(tairt.Plane((0, -1, 0)), tairt.DirectionalLight((-3, -5, -4), 2), camera=camera)
    add_objects(0, 1)
    expected = renderer.render(outputs=("color", "depth"))
    add_objects(distance, distant_count)
    for offset in (0, distance, 0):
        origins = np.add([(0.6, 0, 2), (0, 0, -3)], offset)
        x = origins[0, 0] - offset
        np.testing.assert_allclose(
            renderer.intersect(origins, [(0, 0, -1), (0, 0, 1)]).t, [2 - np.sqrt(1 - x * x), 2], rtol=1e-5
        )
    frame = renderer.render(outputs=("color", "depth"))
    np.testing.assert_allclose(frame.color, expected.color, atol=1e-3)
    np.testing.assert_allclose(frame.depth, expected.depth, rtol=1e-4)


def test_million_coincident_triangles_give_correct_hits():
    mesh = tairt.Mesh([[0, 0, 0], [1, 0, 0], [0, 1, 0]], np.tile([0, 1, 2], (1_000_000, 1)), crease=30)
    hits = create_renderer(mesh).intersect([[0.2, 0.2, 2], [0.8, 0.8, 2]], (0, 0, -1))
    assert hits.t.tolist() == [2, np.inf]


def create_slivers(rng):
    endpoints = rng.uniform(-1, 1, (3000, 2, 3))
    return np.concatenate([endpoints, endpoints[:, :1] + rng.normal(0, 1e-3, (3000, 1, 3))], axis=1)


def create_coplanar_triangles(rng):
    return create_random_triangles(rng, 3000, 0.004) * (1, 0, 1)


def create_model_above_huge_triangle(rng):
    huge_triangle = [[-1e6, -2, -1e6], [0, -2, 2e6], [1e6, -2, -1e6]]
    return np.concatenate([create_random_triangles(rng, 3000, 0.03), [huge_triangle]])


def create_exponentially_spaced_triangles(rng):
    """Return triangles of which each SAH split would separate only one."""
    return (rng.normal(0, 0.05, (400, 3, 3)) + 1) * 0.93 ** np.arange(400)[:, None, None]


@pytest.mark.parametrize(
    "create_triangles",
    [
        create_slivers,
        create_coplanar_triangles,
        create_model_above_huge_triangle,
        create_exponentially_spaced_triangles,
    ],
)
def test_ill_conditioned_mesh_matches_reference(backend, create_triangles):
    rng = np.random.default_rng(2)
    triangles = create_triangles(rng)
    renderer = create_renderer(create_soup(triangles))
    origins = rng.normal(0, 3, (300, 3))
    targets = triangles[rng.integers(60, size=300)].mean(axis=1)
    targets[::3] = rng.normal(size=(100, 3))
    expected_t, *_, is_certain = intersect_brute_force(renderer.scene, origins, targets - origins)
    assert np.isfinite(expected_t[is_certain]).sum() > 100
    t = renderer.intersect(origins, targets - origins).t
    np.testing.assert_allclose(t[is_certain], expected_t[is_certain], rtol=1e-3)


def test_degenerate_faces_are_not_hit_and_do_not_affect_normals():
    cube = create_cube()
    mesh = tairt.Mesh(cube.vertices, np.vstack([[[0, 0, 0], [0, 7, 7]], cube.faces]), crease=40)
    frame = create_renderer(mesh).render(outputs=("depth", "normal", "primitive"))
    np.testing.assert_allclose(frame.depth, 4, rtol=1e-6)
    np.testing.assert_allclose(frame.normal[..., 2], 1, rtol=1e-6)
    assert frame.primitive.min() >= 2
