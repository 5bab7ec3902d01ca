"""Inspects, cleans and converts model files."""
