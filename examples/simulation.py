"""Render a simulation's PLY files to MP4: python examples/simulation.py DIRECTORY OUTPUT.mp4

The shell equivalent of the last two lines:
tairt render DIRECTORY --sequence --color-by speed --integrator whitted -o OUTPUT.mp4
"""

import sys
from pathlib import Path

import numpy as np

import tairt

PARTICLE_COUNT = 3000
STEP_COUNT = 45
STEPS_PER_SECOND = 30
GRAVITY = 9.81
RESTITUTION = 0.6

step_directory, output_path = map(Path, sys.argv[1:])
step_directory.mkdir(parents=True, exist_ok=True)

# Replace these bouncing particles with any simulation that writes one file per step.
positions = np.zeros((PARTICLE_COUNT, 3))
velocities = np.random.default_rng(0).normal((0, 3.5, 0), (0.6, 0.7, 0.6), (PARTICLE_COUNT, 3))
properties = [f"property float {name}" for name in ("x", "y", "z", "speed")]
header = "\n".join(["ply", "format ascii 1.0", f"element vertex {PARTICLE_COUNT}", *properties, "end_header"])
for step in range(STEP_COUNT):
    positions += velocities / STEPS_PER_SECOND
    is_below_ground = positions[:, 1] < 0
    velocities[is_below_ground, 1] = RESTITUTION * np.abs(velocities[is_below_ground, 1])
    velocities[~is_below_ground, 1] -= GRAVITY / STEPS_PER_SECOND
    positions[is_below_ground, 1] = 0
    vertices = np.column_stack([positions, np.linalg.norm(velocities, axis=1)])
    np.savetxt(step_directory / f"step_{step}.ply", vertices, "%.5f", header=header, comments="")

scene = tairt.load_sequence(step_directory, color_by="speed", radius=0.025, integrator="whitted", size=(640, 360))
print(*tairt.render_movie(scene, output_path).files)
