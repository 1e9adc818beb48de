"""`tune`: the settings that best reproduce labelled duplicates."""
