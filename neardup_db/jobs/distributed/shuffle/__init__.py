"""`shuffle`: all similar pairs of a corpus on Dask, with no index."""
