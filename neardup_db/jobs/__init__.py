"""Whole jobs, from files to results, built on the sources and the index."""
