"""Benchmarks of speed, size, memory and accuracy, beside the peers in the same run."""
