"""The BVH: its build, its layout in Taichi's field, the intersection tests and the two walks."""
