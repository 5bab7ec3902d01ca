"""Starts Taichi, and owns device memory and record layouts."""
