"""Fits on a Dask cluster of two worker processes on loopback."""
