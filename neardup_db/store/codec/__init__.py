"""The block codec: rows packed into page-sized values, in C and in numpy."""
