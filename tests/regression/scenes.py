"""The scenes of the image regression tests: one per material and per light, built with the public API only.

Each combination of material features compiles its own kernel. The scenes of a group therefore contain all of the
group's materials, the unused ones on small spheres below the ground, so that a group needs one kernel per integrator.
"""

from functools import partial

import numpy as np

import tairt
from tairt import Material, Phong, Texture, Unlit

IMAGE_SIZE = (22, 14)  # Not a multiple of the tile size, so that partial tiles are covered.
INTEGRATORS = ("whitted", "path")

RED = (0.7, 0.3, 0.2)
GOLD = (0.9, 0.7, 0.3)
# Asymmetric in u and in v, so that a flipped or transposed lookup changes the image.
COLOR_TEXELS = np.array([[(230, 60, 40), (50, 200, 70)], [(60, 80, 220), (220, 220, 200)]], np.uint8)
ALPHA_TEXELS = np.array([[255, 0], [160, 90]], np.uint8)
NORMAL_TEXELS = np.array([[(190, 128, 238), (128, 190, 238)], [(70, 100, 238), (128, 128, 255)]], np.uint8)

LAMBERT = Material(color=RED, specular=0)
GROUND = Material(color=0.6, specular=0)

# Shown on a sphere.
UNTEXTURED_MATERIALS = {
    "lambert": LAMBERT,
    "rough_coat": Material(color=RED, roughness=0.5),
    "smooth_coat": Material(color=(0.1, 0.05, 0.2), roughness=0, ior=1.8),
    "rough_metal": Material(color=GOLD, metallic=1, roughness=0.6),
    "smooth_metal": Material(color=GOLD, metallic=1, roughness=0),
    "smooth_glass": Material(color=0.95, transmission=1, roughness=0),
    "rough_glass": Material(color=0.95, transmission=1, roughness=0.4),
    "absorbing_glass": Material(color=1, transmission=1, roughness=0, absorption=(0.1, 0.4, 0.9)),
    "phong": Phong(diffuse=RED, specular=0.4, exponent=12),
    "phong_mirror": Phong(diffuse=0.1, mirror=(0.5, 0.6, 0.7)),
    "phong_rough_mirror": Phong(diffuse=0.1, mirror=(0.5, 0.6, 0.7), roughness=0.5),
    "phong_conductor": Phong(diffuse=0, mirror=GOLD, ior=0.37, extinction=2.82),
    "phong_glass": Phong(diffuse=0, glass=True, ior=1.4, absorption=(0.5, 0.2, 0.05)),
    "phong_schlick_glass": Phong(diffuse=0, glass=True, ior=1.7, schlick=True),
    "unlit": Unlit(color=RED),
}
# Shown on a square of two triangles.
TEXTURED_MATERIALS = {
    "bilinear_texture": Material(color=0.9, specular=0, texture=Texture(COLOR_TEXELS, wrap="clamp")),
    "nearest_texture": Phong(diffuse=0.9, texture=Texture(COLOR_TEXELS, wrap="mirror", filter="nearest", scale=2)),
    "metallic_roughness_texture": Material(
        color=GOLD, metallic=1, roughness=1, metallic_roughness_texture=COLOR_TEXELS
    ),
    "normal_texture": Material(color=RED, normal_texture=NORMAL_TEXELS),
    "wireframe": Material(color=0.7, specular=0, wireframe=2, wire_color=(0.02, 0.02, 0.3)),
}
ALPHA_CUTOFF = Material(
    color=0.9, specular=0, alpha_cutoff=0.5, texture=Texture(np.dstack([COLOR_TEXELS, ALPHA_TEXELS]), filter="nearest")
)
EMISSION = Material(color=0.2, specular=0, emission=(2, 1.5, 1))
EMISSION_TEXTURE = Material(color=0.2, specular=0, emission=2, emission_texture=COLOR_TEXELS)

# Shown on a sphere, with a kernel of their own.
EXTENSION_MATERIALS = {
    "sheen": Material(color=(0.1, 0.02, 0.2), specular=0, sheen_color=(0.8, 0.6, 0.9), sheen_roughness=0.4),
    "clearcoat": Material(color=RED, metallic=1, roughness=0.6, clearcoat=1, clearcoat_roughness=0.15),
    "specular_color": Material(color=0.05, roughness=0.3, ior=2, specular_color=(1, 0.4, 0.1)),
    "anisotropy": Material(color=GOLD, metallic=1, roughness=0.25, anisotropy=0.8, anisotropy_rotation=30),
    "thin_glass": Material(color=(0.7, 0.9, 0.8), transmission=1, roughness=0, thin=True),
    "opacity": Material(color=RED, specular=0, opacity=0.4),
}

SURFACE_GROUP = (*UNTEXTURED_MATERIALS.values(), *TEXTURED_MATERIALS.values())
# The alpha test disables packet traversal and emitters add a light sampler, so these stay out of SURFACE_GROUP.
EMISSION_GROUP = (EMISSION, EMISSION_TEXTURE, ALPHA_CUTOFF)

LIGHTS = {
    "point_light": tairt.PointLight((2, 3, 3), (40, 35, 30)),
    "spot_light": tairt.SpotLight((2, 3, 3), (-2, -3, -3), (40, 35, 30), angle=50, inner_angle=15),
    "directional_light": tairt.DirectionalLight((-2, -3, -2), (2.5, 2, 1.5)),
    "area_light": tairt.AreaLight((2, 3, 3), (-1, -1, -1), 2, (10, 9, 8)),
    "ambient_light": tairt.AmbientLight((0.8, 0.7, 0.6)),
}


def create_environment_map():
    """Return a lat-long image (8, 16, 3) with a vertical gradient and one bright region."""
    radiance = np.linspace((0.3, 0.4, 0.6), (0.15, 0.1, 0.05), 8)[:, None].repeat(16, axis=1)
    radiance[1:3, 12:15] = (4, 3.5, 3)
    return radiance


def create_tilted_square():
    vertices = np.array([[-1.2, -0.9, 0.4], [1.2, -0.9, 0.2], [1.2, 0.9, -0.4], [-1.2, 0.9, -0.2]])
    return tairt.Mesh(vertices, [[0, 1, 2], [0, 2, 3]], uv=[[0, 0], [1, 0], [1, 1], [0, 1]])


def create_octahedron():
    """Return a mesh with interpolated normals and vertex colors."""
    vertices = np.vstack([np.eye(3), -np.eye(3)])
    faces = [[0, 1, 2], [1, 3, 2], [3, 4, 2], [4, 0, 2], [1, 0, 5], [3, 1, 5], [4, 3, 5], [0, 4, 5]]
    return tairt.Mesh(vertices, faces, smooth=True, colors=0.7 + 0.3 * vertices)


def create_subject_scene(shape, material):
    """Return an unlit scene with `shape` at the origin, in front of the camera."""
    scene = tairt.Scene(environment=tairt.Environment(0))
    scene.camera = tairt.Camera.look_at((0.5, 1.2, 4), (0, -0.1, 0), fov=36, size=IMAGE_SIZE)
    scene.add(shape, material)
    return scene


def add_ground(scene):
    scene.add(tairt.Plane((0, -1.01, 0), (0, 1, 0)), GROUND)


def create_material_scene(shape, material, group):
    scene = create_subject_scene(shape, material)
    add_ground(scene)
    scene.environment = tairt.Environment(create_environment_map())
    scene.add(tairt.DirectionalLight((2, -3, -2), 1))
    for index, hidden_material in enumerate(group):
        scene.add(tairt.Sphere((0.1 * index, -2, 0), 0.01), hidden_material)
    return scene


def create_light_scene(light):
    scene = create_subject_scene(create_octahedron(), LAMBERT)
    add_ground(scene)
    scene.add(light)
    return scene


def create_environment_scene(source, **options):
    scene = create_subject_scene(tairt.Sphere(), LAMBERT)
    scene.environment = tairt.Environment(source, **options)
    return scene


def create_floor_scene(**settings):
    scene = create_subject_scene(tairt.Sphere((0, -0.3, 0), 0.7), LAMBERT)
    scene.environment = tairt.Environment(create_environment_map())
    scene.add(tairt.DirectionalLight((2, -3, 1), 1))
    scene.floor = tairt.Floor((0, -1, 0), (0, 1, 0), radius=3)
    scene.settings = tairt.Settings(**settings)
    return scene


# Maps the name of each reference file to the function that creates its scene.
SCENE_FACTORIES = {
    **{
        name: partial(create_material_scene, tairt.Sphere(), material, SURFACE_GROUP)
        for name, material in UNTEXTURED_MATERIALS.items()
    },
    **{
        name: partial(create_material_scene, create_tilted_square(), material, SURFACE_GROUP)
        for name, material in TEXTURED_MATERIALS.items()
    },
    **{
        name: partial(create_material_scene, tairt.Sphere(), material, EXTENSION_MATERIALS.values())
        for name, material in EXTENSION_MATERIALS.items()
    },
    "alpha_cutoff": partial(create_material_scene, create_tilted_square(), ALPHA_CUTOFF, EMISSION_GROUP),
    "emissive_sphere": partial(create_material_scene, tairt.Sphere(radius=0.6), EMISSION, EMISSION_GROUP),
    "emissive_mesh": partial(create_material_scene, create_tilted_square(), EMISSION_TEXTURE, EMISSION_GROUP),
    **{name: partial(create_light_scene, light) for name, light in LIGHTS.items()},
    "constant_environment": partial(create_environment_scene, (0.6, 0.7, 0.9)),
    "environment_map": partial(create_environment_scene, create_environment_map(), intensity=1.5, rotation=40),
    "floor": partial(create_floor_scene, background=1),
    "transparent_floor": partial(create_floor_scene, transparent=True),
}
