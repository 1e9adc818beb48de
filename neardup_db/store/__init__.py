"""Durable tables of sorted rows in LMDB. Nothing else in the package imports lmdb."""
