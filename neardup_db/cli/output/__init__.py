"""What the command prints: results, messages and progress."""
