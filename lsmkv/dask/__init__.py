"""Build a store on a Dask cluster, and read one back as a bag. Needs the extra `lsmkv[dask]`."""

try:
    import dask.bag as _bag  # noqa: F401
except ImportError as _error:
    raise ImportError("lsmkv.dask needs Dask: pip install 'lsmkv[dask]'") from _error

from lsmkv.dask._building import build
from lsmkv.dask._reading import read

__all__ = ["build", "read"]
