"""Save signed-distance samples for training a neural field: python examples/sdf_samples.py MODEL OUTPUT.npz"""

import sys

import numpy as np
import trimesh

import tairt

SAMPLE_COUNT = 100_000  # of each set
NOISE_LEVELS = (0.005, 0.05)

model_path, output_path = sys.argv[1:]
mesh = tairt.load_mesh(model_path)
center = mesh.bounds.mean(axis=0)
radius = np.linalg.norm(mesh.vertices - center, axis=1).max()
mesh = mesh.with_vertices((mesh.vertices - center) / radius)  # fits the unit sphere
scene = tairt.Scene()
scene.add(mesh)

# One set near the surface for each noise level, and one that fills the cube.
rng = np.random.default_rng(0)
surface = trimesh.Trimesh(mesh.vertices, mesh.faces, process=False)
surface_points = trimesh.sample.sample_surface(surface, SAMPLE_COUNT, seed=0)[0]
point_sets = [rng.normal(surface_points, noise_level) for noise_level in NOISE_LEVELS]
points = np.concatenate([*point_sets, rng.uniform(-1, 1, (SAMPLE_COUNT, 3))]).astype(np.float32)

distances = tairt.Renderer(scene).compute_signed_distance(points)
np.savez(output_path, points=points, distances=distances, center=center, radius=radius)
print(f"{len(points):,} samples, {(distances < 0).mean():.0%} of them inside: {output_path}")
