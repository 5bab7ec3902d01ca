"""The mesh formats PLY, OBJ, STL and OFF."""
