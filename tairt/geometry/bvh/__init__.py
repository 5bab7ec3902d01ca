"""BVH construction and traversal."""
