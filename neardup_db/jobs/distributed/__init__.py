"""Jobs on a Dask cluster: `adding` to one index, and the index-free `shuffle` to all pairs."""
