"""Regression, classical and Bayesian, for people who work in NumPy."""

import os

import lazy_loader

# joblib and batch schedulers share out the cores through this variable. Like OpenMP, we read it on
# import: a Dask cluster later sets it for its workers, and leaves it set in the user's process.
_THREAD_LIMIT = os.environ.get("OMP_NUM_THREADS", "")

# The public names are listed in `__init__.pyi`. Each is imported when it is first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
