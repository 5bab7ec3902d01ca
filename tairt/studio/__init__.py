"""Builds a scene around a model: loading, framing, lighting and camera rigs."""
