"""Render 100 views with depth and masks from OpenCV poses: python examples/opencv_views.py MODEL OUTPUT_DIRECTORY"""

import sys

import numpy as np

import tairt

model_path, output_directory = sys.argv[1:]
mesh = tairt.load_mesh(model_path)
center = mesh.bounds.mean(axis=0)
distance = 1.4 * np.linalg.norm(mesh.bounds[1] - mesh.bounds[0])
K = np.array([[300, 0, 159.5], [0, 300, 119.5], [0, 0, 1]])

# Replace this ring of poses with a calibration. R and t map world to camera coordinates: x right, y down, z forward.
cameras = []
for azimuth in np.linspace(0, 360, 100, endpoint=False):
    R = (tairt.rotate(200, (1, 0, 0)) @ tairt.rotate(azimuth))[:3, :3]
    t = (0, 0, distance) - R @ center
    cameras.append(tairt.Camera.from_opencv(K, R, t, size=(320, 240)))

# Each view_NNNN.npz has color, depth and instance, and its mask is instance >= 0. transforms.json has the poses.
scene = tairt.in_studio(mesh, integrator="whitted")
report = tairt.render_views(scene, output_directory, cameras, outputs=("color", "depth", "instance"), format="npz")
print(f"{report.pictures} views in {output_directory}")
