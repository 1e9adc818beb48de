"""Readers of LMDB's file that do not use LMDB, so that damage cannot crash them."""
