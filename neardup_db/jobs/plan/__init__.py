"""`plan`: what settings will find and cost, before an index is built."""
