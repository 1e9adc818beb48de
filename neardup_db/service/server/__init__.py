"""The server behind `neardup-db serve`."""
