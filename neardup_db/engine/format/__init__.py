"""What is stored: the tables, their rows and keys, and the manifest. See docs/format.md."""
