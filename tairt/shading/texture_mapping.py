"""From a point of a surface to the values of its textures, and to its tangent frame."""

import math

from tairt.device.math import build_orthonormal_basis, normalize
from tairt.device.runtime import ti
from tairt.device.types import Static, Vec2, Vec3, Vec4, struct
from tairt.geometry.attributes import get_uv_address
from tairt.geometry.bvh.layout import (
    PLANE,
    SPHERES,
    TRIANGLES,
    InstanceRecord,
    get_primitive_index,
    load_sphere_radius,
    load_vertex,
)
from tairt.geometry.interaction import compute_analytic_uv, interpolate_attribute, load_vertex_attributes
from tairt.shading.textures import Mat2, TextureHeader, filter_texture

MIN_FOOTPRINT_COSINE = 1e-6  # limits the length of a footprint at grazing incidence
MIN_REFLECTION_COSINE = 0.05  # of a metal's mirror direction and the geometric normal
MIN_SQUARED_SINE = 1e-8  # a direction that is closer than this to the normal gives no tangent


@struct
class TexturePoint:
    """A point of a primitive, as texture look-ups need it."""

    instance_address: ti.i32
    primitive_address: ti.i32  # 0 for a sampled point of a light, which has neither a footprint nor a tangent frame
    face_index: ti.i32
    coordinates: Vec2  # the barycentric coordinates of a triangle, or the UV of a sphere or a plane
    footprint: Vec4  # the rows of a 2 x 2 matrix, whose columns are conjugate diameters of an ellipse in those


@ti.func
def create_face_point(
    heap: Static, instance_address: ti.i32, face_index: ti.i32, local_point: Vec3, barycentric: Vec2
) -> TexturePoint:
    """Return a point of the face `face_index`, or of a sphere or a plane, that supports only look-ups."""
    primitive_type = InstanceRecord.get_view(heap, instance_address).primitive_type
    coordinates = barycentric
    if primitive_type != TRIANGLES:
        coordinates = compute_analytic_uv(primitive_type, local_point)
    return TexturePoint(instance_address, 0, face_index, coordinates, 0)


@ti.func
def create_texture_point(
    heap: Static, instance_address: ti.i32, primitive_address: ti.i32, local_point: Vec3, barycentric: Vec2
) -> TexturePoint:
    """Return the point at the `local_point` and `barycentric` of a `SurfaceInteraction`, without a footprint."""
    face_index = get_primitive_index(heap, instance_address, primitive_address)
    point = create_face_point(heap, instance_address, face_index, local_point, barycentric)
    point.primitive_address = primitive_address
    return point


@ti.func
def _load_edges(heap: Static, primitive_address: ti.i32) -> tuple[Vec3, Vec3]:
    a, b, c = [load_vertex(heap, primitive_address, k) for k in ti.static(range(3))]
    return b - a, c - a


@ti.func
def set_footprint(heap: Static, point: Static, surface: Static, direction: Vec3, cone_width: ti.f32) -> None:
    """Set the area that look-ups at `point` average over: a ray cone of `cone_width` world units along `direction`.

    surface: the `SurfaceInteraction` of `point`. With a `cone_width` of 0, look-ups are not filtered.
    """
    if cone_width > 0:
        # The gradients of the two coordinates in local space.
        instance = InstanceRecord.get_view(heap, point.instance_address)
        first_gradient = Vec3(1, 0, 0)
        second_gradient = Vec3(0, 1, 0)
        if instance.primitive_type == TRIANGLES:
            first_edge, second_edge = _load_edges(heap, point.primitive_address)
            local_normal = first_edge.cross(second_edge)
            local_normal *= 1 / local_normal.norm_sqr()
            first_gradient = second_edge.cross(local_normal)
            second_gradient = local_normal.cross(first_edge)
        elif instance.primitive_type == SPHERES:
            x, y, z = surface.local_point
            squared_cosine = ti.max(x * x + z * z, 1e-12)  # of the latitude
            scale = 1 / (math.pi * load_sphere_radius(heap, point.primitive_address))
            first_gradient = Vec3(z, 0, -x) * (0.5 * scale / squared_cosine)
            second_gradient = Vec3(0, scale / ti.sqrt(squared_cosine), 0)

        # Project two perpendicular diameters of the cone along it onto the tangent plane.
        basis = build_orthonormal_basis(normalize(direction))
        normal = normalize(surface.geometric_normal) @ basis
        cosine = ti.select(ti.abs(normal.z) > MIN_FOOTPRINT_COSINE, normal.z, MIN_FOOTPRINT_COSINE)
        first, second = [
            (gradient @ instance.local_from_world * cone_width) @ basis
            for gradient in (first_gradient, second_gradient)
        ]
        slope = normal.xy * (1 / cosine)
        point.footprint = Vec4(first.xy - first.z * slope, second.xy - second.z * slope)


@ti.func
def _load_uv_mapping(heap: Static, instance: Static, face_index: ti.i32, uv_set: ti.i32) -> tuple[Mat2, Vec2]:
    """Return the matrix and the offset that map the `coordinates` of a `TexturePoint` to the UV set `uv_set`."""
    matrix = Mat2([[1, 0], [0, 1]])
    offset = Vec2(0)
    if instance.primitive_type == TRIANGLES:
        matrix = Mat2(0)
        uv_address = get_uv_address(heap, instance, uv_set)
        if uv_address:
            offset, b, c = load_vertex_attributes(heap, instance, face_index, uv_address, 2)
            matrix = ti.Matrix.cols([b - offset, c - offset])
    return matrix, offset


@ti.real_func
def _sample_texture(
    heap: Static,
    texture_address: ti.i32,
    instance_address: ti.i32,
    face_index: ti.i32,
    coordinates: Vec2,
    footprint: Vec4,
) -> Vec4:
    texture = TextureHeader.get_view(heap, texture_address)
    instance = InstanceRecord.get_view(heap, instance_address)
    matrix, offset = _load_uv_mapping(heap, instance, face_index, texture.uv_set)
    uv_footprint = matrix @ ti.Matrix.rows([footprint.xy, footprint.zw])
    return filter_texture(heap, texture, matrix @ coordinates + offset, uv_footprint)


@ti.func
def look_up_texture(heap: Static, texture_address: ti.i32, point: Static) -> Vec4:
    """Return the linear RGBA of a texture at `point`, averaged over its footprint."""
    return _sample_texture(
        heap, texture_address, point.instance_address, point.face_index, point.coordinates, point.footprint
    )


@ti.func
def _project_to_tangent_plane(direction: Vec3, normal: Vec3) -> Vec3:
    """Return the unit vector along the part of `direction` that is perpendicular to `normal`, or 0 if it has none."""
    scaled = direction * (1 / ti.abs(direction).max())
    projected = scaled - normal * normal.dot(scaled)
    return ti.select(projected.norm_sqr() > MIN_SQUARED_SINE, normalize(projected), 0.0)


@ti.func
def _invert_mapping(first: Vec3, second: Vec3, matrix: Mat2) -> tuple[Vec3, Vec3]:
    """Return the derivatives of a position by new coordinates, up to a common positive factor.

    first, second: its derivatives by the old coordinates, which `matrix` maps to the new ones.
    """
    m = matrix * (ti.select(matrix.determinant() < 0, -1.0, 1.0) / ti.abs(Vec4(matrix[0, :], matrix[1, :])).max())
    return m[1, 1] * first - m[1, 0] * second, m[0, 0] * second - m[0, 1] * first


@ti.real_func
def _compute_tangent(
    heap: Static,
    texture_address: ti.i32,
    instance_address: ti.i32,
    primitive_address: ti.i32,
    coordinates: Vec2,
    normal: Vec3,
) -> Vec4:
    """Return the unit tangent, and the sign of the bitangent relative to cross(`normal`, tangent)."""
    instance = InstanceRecord.get_view(heap, instance_address)
    texture = TextureHeader.get_view(heap, texture_address)  # address 0 holds zeros
    world_from_local = instance.world_from_local * instance.error_scale.max()  # of about unit size

    # The local directions of increasing u and v. Where nothing else defines them, they are those of a sphere.
    local_normal = normalize(normal @ world_from_local)
    dp_du = Vec3(local_normal.z, 0, -local_normal.x)
    if instance.primitive_type == PLANE or dp_du.norm_sqr() < MIN_SQUARED_SINE:
        dp_du = Vec3(1, 0, 0)
    dp_dv = local_normal.cross(normalize(dp_du)) * ti.select(instance.primitive_type == SPHERES, 0.5, 1.0)
    if instance.primitive_type == PLANE:
        dp_dv = Vec3(0, 1, 0)
    if instance.primitive_type == TRIANGLES:
        face_index = get_primitive_index(heap, instance_address, primitive_address)
        tangent = Vec4(0)
        if instance.tangents:
            tangents = load_vertex_attributes(heap, instance, face_index, instance.tangents, 4)
            tangent = interpolate_attribute(tangents, coordinates)
        local_tangent = _project_to_tangent_plane(tangent.xyz, local_normal)
        matrix = _load_uv_mapping(heap, instance, face_index, texture.uv_set)[0]
        if local_tangent.any():
            dp_du = local_tangent
            dp_dv = local_normal.cross(local_tangent) * ti.select(tangent.w < 0, -1.0, 1.0)
        elif matrix.determinant() != 0:
            first_edge, second_edge = _load_edges(heap, primitive_address)
            dp_du, dp_dv = _invert_mapping(first_edge, second_edge, matrix)
    if texture.uv_matrix.determinant() != 0:
        dp_du, dp_dv = _invert_mapping(dp_du, dp_dv, texture.uv_matrix)

    world_tangent = _project_to_tangent_plane(world_from_local @ dp_du, normal)
    if not world_tangent.any():
        world_tangent = build_orthonormal_basis(normal) @ Vec3(1, 0, 0)
    return Vec4(world_tangent, ti.select(normal.cross(world_tangent).dot(world_from_local @ dp_dv) < 0, -1.0, 1.0))


@ti.func
def compute_tangent_frame(heap: Static, texture_address: ti.i32, point: Static, normal: Vec3) -> tuple[Vec3, Vec3]:
    """Return the world-space unit tangent and bitangent, along increasing u and v, around the outward unit `normal`.

    They come from a mesh's `tangents`, or else from the UVs. Without either, the tangent circles the shape's y axis.
    texture_address: of the texture whose UV set and transform define u and v, or 0 for the first UV set.
    """
    tangent = _compute_tangent(
        heap, texture_address, point.instance_address, point.primitive_address, point.coordinates, normal
    )
    return tangent.xyz, tangent.w * normal.cross(tangent.xyz)


@ti.func
def apply_normal_map(heap: Static, texture_address: ti.i32, scale: ti.f32, point: Static, normal: Vec3) -> Vec3:
    """Return the outward world-space unit `normal`, perturbed by a tangent-space map.

    scale: multiplies the map's x and y. On a mesh without UVs, `normal` is returned.
    """
    instance = InstanceRecord.get_view(heap, point.instance_address)
    uv_set = TextureHeader.get_view(heap, texture_address).uv_set
    if instance.primitive_type != TRIANGLES or get_uv_address(heap, instance, uv_set) != 0:
        texel = 2 * look_up_texture(heap, texture_address, point).xyz - 1
        tangent, bitangent = compute_tangent_frame(heap, texture_address, point, normal)
        mapped_normal = scale * (texel.x * tangent + texel.y * bitangent) + texel.z * normal
        if 1e-6 < mapped_normal.norm_sqr() < ti.math.inf:
            normal = normalize(mapped_normal)
    return normal


@ti.func
def bend_mapped_normal(normal: Vec3, geometric_normal: Vec3, direction: Vec3, metallic: ti.f32) -> Vec3:
    """Bend the unit `normal` of a normal map, in proportion to `metallic`, until `direction` reflects off the surface.

    A steep normal reflects a ray into the surface, which is black on a metal, since that has no diffuse lobe.
    """
    wo = -normalize(direction)
    side = ti.select(geometric_normal.dot(wo) < 0, -1.0, 1.0)
    up = side * normalize(geometric_normal)
    reflected = 2 * normal.dot(wo) * normal - wo
    deficit = ti.min(MIN_REFLECTION_COSINE, 0.9 * up.dot(wo)) - reflected.dot(up)
    bent_normal = normalize(wo + normalize(reflected + deficit * up)) * ti.select(normal.dot(up) < 0, -1.0, 1.0)
    blended = ti.math.mix(normal, bent_normal, metallic)
    return ti.select((deficit > 0) & (blended.norm_sqr() > 1e-6), normalize(blended), normal)


@ti.func
def look_up_vertex_opacity(heap: Static, point: Static) -> ti.f32:
    """Return the mesh's interpolated `opacity` at `point`, or 1 for a shape without it."""
    instance = InstanceRecord.get_view(heap, point.instance_address)
    opacity = 1.0
    if instance.opacity:
        opacities = load_vertex_attributes(heap, instance, point.face_index, instance.opacity, 1)
        opacity = ti.math.clamp(interpolate_attribute(opacities, point.coordinates)[0], 0, 1)
    return opacity
