from typing import Any

def lift(
    data: bytes, key: bytes, deepest: int, texts: Any, rests: Any, table: Any, /
) -> tuple[int, int, int, int]: ...
