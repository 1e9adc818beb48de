"""Verdicts: whether a document is new or a duplicate, decided under the write lock."""
