"""Adapters for other programs. Each module needs the extra of its own name."""
