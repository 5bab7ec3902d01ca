"""Renders many images: tasks, the resume manifest, and local and Dask execution."""
