"""A reader and writer for each file format, and `detect`, which picks one."""
