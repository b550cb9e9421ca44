"""A plan as a lazy Dask graph."""
