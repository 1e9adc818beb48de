"""The way in: from streams of documents to signed batches, verdicts and commits."""
