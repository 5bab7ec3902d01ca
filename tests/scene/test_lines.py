"""Lines, arrows and frustums have the surfaces, normals, colors and ids that they describe."""

import pickle

import numpy as np
import pytest
import trimesh

import tairt
from tests.support.helpers import create_renderer

ZIGZAG = np.array([(0, 0, 0), (1, 0, 0), (1, 1, 0), (1, 1, 0), (0, 2, 1.0)])
ANGLES = np.linspace(0, 12, 200)
HELIX = np.column_stack([np.cos(ANGLES), 0.2 * ANGLES, np.sin(ANGLES)])


def compute_offsets(points, polyline):
    """Return the vector to each of `points` from the closest point of `polyline`."""
    vectors = np.diff(polyline, axis=0)
    offsets = points[:, None] - polyline[:-1]
    fractions = (offsets * vectors).sum(axis=-1) / np.maximum((vectors**2).sum(axis=-1), 1e-30)
    offsets -= fractions.clip(0, 1)[..., None] * vectors
    return offsets[range(len(points)), np.linalg.norm(offsets, axis=-1).argmin(axis=1)]


@pytest.mark.parametrize("polyline", [ZIGZAG, HELIX], ids=["sharp", "smooth"])
@pytest.mark.parametrize("scale", [1e-6, 1])
def test_surface_is_round_and_has_no_gap(polyline, scale):
    renderer = create_renderer(tairt.Lines(polyline * scale, 0.1 * scale))
    rng = np.random.default_rng(0)
    directions = rng.normal(size=(2000, 3))
    origins = polyline[rng.integers(len(polyline), size=2000)] - 20 * directions
    hits = renderer.intersect(origins * scale, directions, details=True)
    assert hits.hit.all()
    offsets = compute_offsets(hits.position / scale, polyline)
    np.testing.assert_allclose(np.linalg.norm(offsets, axis=1), 0.1, rtol=0.003)
    assert ((hits.normal * offsets).sum(axis=1) > 0.0995).all()


def test_smooth_curve_has_spheres_only_at_its_ends():
    tube, joints = (part.shape for part in tairt.Lines(HELIX, 0.1).parts)
    np.testing.assert_array_equal(joints.xyz, HELIX[[0, -1]])
    assert len(tube.vertices) == 64 * len(HELIX)


def test_each_segment_has_its_color_and_its_index_as_the_primitive():
    segments = [[(-0.7, y, 0), (0.7, y, 0)] for y in (0.625, 0.125, -0.625)]
    colors = np.eye(3)
    frame = create_renderer(tairt.Lines(segments, 0.15, colors)).render(outputs=("albedo", "primitive"))
    for column in (1, 8):  # A sphere, and the tube.
        rows = [2, 6, 12]
        assert frame.primitive[rows, column + 1].tolist() == [0, 1, 2]
        np.testing.assert_allclose(frame.albedo[rows, column + 1], colors, atol=0.05)


def test_colors_apply_to_segments_points_or_polylines_by_their_count():
    polylines = [ZIGZAG[:3], ZIGZAG[3:]]
    for count, attribute, ids in (
        (3, "face_colors", "primitive_ids"),
        (5, "colors", "vertex_ids"),
        (2, "face_colors", "polygon_ids"),
    ):
        colors = tairt.colormap(range(count))
        tube = tairt.Lines(polylines, colors=colors).parts[0].shape
        np.testing.assert_array_equal(getattr(tube, attribute), colors[getattr(tube, ids)])


def test_closed_polyline_equals_its_edges():
    closed = tairt.Lines(ZIGZAG[:3], closed=True)
    graph = pickle.loads(pickle.dumps(tairt.Lines(ZIGZAG[:3], edges=[(0, 1), (1, 2), (2, 0)])))
    np.testing.assert_array_equal(closed.parts[0].shape.vertices, graph.parts[0].shape.vertices)


@pytest.mark.filterwarnings("error::tairt.Notice")
def test_studio_frames_a_far_end_of_lines_without_a_notice():
    points = np.vstack([np.random.default_rng(0).random((50, 3)), (100, 0, 0)])
    pixels, _ = tairt.in_studio(tairt.Lines(points), size=(100, 100)).camera.project(points)
    assert ((pixels > 5) & (pixels < 95)).all()


def test_arrow_is_a_closed_shaft_and_cone_that_ends_at_its_vector():
    arrows = tairt.Arrows(
        (1, 2, 3), [(0, 0, 0), (0, 0, -2)], 0.1, ["#000", "#fff"], scale=2, head_radius=0.3, head_length=1
    )
    mesh = arrows.parts[0].shape
    solid = trimesh.Trimesh(mesh.vertices, mesh.faces)
    assert solid.is_watertight
    assert solid.volume == pytest.approx(np.pi * (0.1**2 * 3 + 0.3**2 / 3), rel=0.003)
    np.testing.assert_allclose(arrows.bounds, [(0.7, 1.7, -1), (1.3, 2.3, 3)])
    assert set(mesh.primitive_ids) == {1}
    assert (mesh.face_colors == 1).all()


def test_short_arrow_is_scaled_down_as_a_whole():
    bounds = tairt.Arrows((0, 0, 0), (0, 0, 0.1), 1, head_radius=2, head_length=5).bounds
    np.testing.assert_allclose(bounds, [(-0.02, -0.02, 0), (0.02, 0.02, 0.1)], atol=1e-12)


@pytest.mark.parametrize(
    "options", [{}, {"ortho_height": 2}, {"distortion": (-0.2, 0.05, 0, 0)}, {"projection": "fisheye"}]
)
def test_frustum_has_the_corners_of_the_image(options):
    camera = tairt.Camera.look_at((1, 2, 3), (0, 1, 0), size=(40, 30), **options)
    joints = tairt.Frustum(camera, depth=0.5).parts[1].shape.xyz
    corners = np.array([(0, 0), (40, 0), (0, 30), (40, 30)]) - 0.5
    expected = camera.unproject(np.full(4, 0.5), corners, is_distance="projection" in options)
    assert np.linalg.norm(joints[:, None] - expected, axis=-1).min(axis=0).max() < 1e-9


def test_frustum_of_several_cameras_has_a_color_for_each():
    cameras = {
        "left": tairt.Camera.look_at((-5, 0, 0), (0, 0, 0), projection="equirectangular"),
        "right": tairt.Camera.look_at((5, 0, 0), (0, 0, 0), fov=300, projection="fisheye"),
    }
    tube = tairt.Frustum(cameras, colors=["#000", "#fff"]).parts[0].shape
    np.testing.assert_array_equal(tube.face_colors[:, 0], tube.vertices[tube.faces[:, 0], 0] > 0)


@pytest.mark.parametrize(
    ("create", "message"),
    [
        (lambda: tairt.Lines([(0, 0, 0)]), "points: expected at least 2 points in each line, got 1"),
        (lambda: tairt.Lines([(0, 0), (1, 1)]), r"points: expected shape \(N, 3\)"),
        (lambda: tairt.Lines([(0, 0, 0), (1, np.nan, 0)]), "points: NaN.* in row 1"),
        (lambda: tairt.Lines(ZIGZAG, 0), "radius: expected positive numbers"),
        (lambda: tairt.Lines(ZIGZAG, colors=np.ones((2, 3))), r"colors: .* segment \(4\), point \(5\)"),
        (lambda: tairt.Lines(ZIGZAG, edges=[(0, 5)]), "edges: edge 0 has the index 5"),
        (lambda: tairt.Lines(np.arange(300_000).reshape(-1, 3), sides=256), "exceeds the limit"),
        (lambda: tairt.Arrows(ZIGZAG, HELIX), "vectors: the shape"),
        (lambda: tairt.Arrows(ZIGZAG, (0, 0, 0)), "vectors: expected at least one vector"),
        (lambda: tairt.Frustum([np.eye(4)]), "cameras: expected Camera"),
    ],
)
def test_invalid_argument_is_named_in_the_error(create, message):
    with pytest.raises(tairt.Error, match=message):
        create()
