"""Questions that a snapshot answers: queries, pairs, clusters and listings."""
