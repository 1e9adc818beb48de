"""`compare`: the score of two documents, and where they differ."""
