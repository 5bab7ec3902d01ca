"""Batched geometric queries."""
