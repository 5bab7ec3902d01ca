"""Save one sweep of a spinning lidar as a point cloud: python examples/depth_sensor.py MODEL OUTPUT.ply"""

import sys

import numpy as np
import trimesh

import tairt

model_path, output_path = sys.argv[1:]
mesh = tairt.load_mesh(model_path)
lower, upper = mesh.bounds
diagonal = np.linalg.norm(upper - lower)
scene = tairt.Scene()
scene.add(mesh)
scene.add(tairt.Plane(point=lower, normal=(0, 1, 0)))

# 64 beams with 2,048 azimuth steps each. One origin broadcasts against all the directions.
azimuth, elevation = np.meshgrid(np.linspace(0, 2 * np.pi, 2048, endpoint=False), np.radians(np.linspace(-30, 15, 64)))
directions = np.dstack([np.sin(azimuth) * np.cos(elevation), np.sin(elevation), np.cos(azimuth) * np.cos(elevation)])
origin = (lower + upper) / 2 + diagonal * np.array([0, 0.2, 1])
hits = tairt.Renderer(scene).intersect(origin, directions, t_max=3 * diagonal)

points = origin + hits.t[hits.hit, None] * directions[hits.hit]
trimesh.PointCloud(points).export(output_path)
print(f"{len(points):,} returns, {(hits.instance == 0).sum():,} of them from the model: {output_path}")
