"""Errors, limits, validation, color conversion, transforms and timing."""
