"""Random numbers, and maps from them to distributions."""
