"""The scene description: shapes, instances, cameras, materials and lights, in NumPy and without Taichi."""
