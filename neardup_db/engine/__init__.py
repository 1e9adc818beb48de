"""Ingest, search, pairs, clusters and upkeep, on top of `signing` and `store`."""
