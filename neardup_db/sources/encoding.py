from neardup_db.sources.streams import Text

__all__ = ["Text"]
