"""Reads and writes file formats."""
