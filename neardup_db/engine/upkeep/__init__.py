"""Work on a whole index: compaction, backup, check and repair."""
