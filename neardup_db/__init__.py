"""An embedded, persistent index for near-duplicate detection."""
