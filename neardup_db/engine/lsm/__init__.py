"""The log-structured merge tree: snapshots, writers, runs and their merges."""
