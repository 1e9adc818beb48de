"""Work that joins sources to an index."""
