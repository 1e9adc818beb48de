"""HTML documents, with a module for each version of the rules that pick their text."""
