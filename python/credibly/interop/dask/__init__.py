"""Dask arrays and data frames. Dask schedules all the work, and no row comes to the client."""
