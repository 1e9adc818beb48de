"""The review of a dropped file: what `dedupe` or `decontaminate` removed, and for what."""
