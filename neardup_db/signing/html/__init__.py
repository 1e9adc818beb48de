"""HTML documents, with a module for each version of the rules that pick their text."""

from neardup_db.signing.html.document import Html
from neardup_db.signing.html.rules1 import MODES, RULES_VERSION, check_depth, extract

__all__ = ["MODES", "RULES_VERSION", "Html", "check_depth", "extract"]
