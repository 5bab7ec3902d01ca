"""Keyframes, tracks and their evaluation."""
