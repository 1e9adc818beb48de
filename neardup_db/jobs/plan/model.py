"""A formula for how large an index is. Tests hold it to real indexes."""

import math

from neardup_db.settings import Settings
from neardup_db.signing import Signer

_PAGE, _PAGE_PAYLOAD = 4096, 4030
_POSTING, _SAMPLE_POSTING, _ROW = 4.4, 5.5, 4
# The id and the digest have a posting each, with a wider key than a megashingle's.
_OTHER_POSTINGS = 2 * (_POSTING + 1)
_TREE_OVERHEAD = 1.01
# Fitted: rows of this mean length waste a quarter of a page each.
_HALF_WASTE = 2600


def bytes_per_document(settings: Settings, features: float, id_bytes: float) -> float:
    """On disk after compaction, for documents that are all different and have no metadata."""
    record = Signer(settings).record.size
    size = _PAGE * math.ceil(record / _PAGE_PAYLOAD) / max(_PAGE_PAYLOAD // record, 1)
    size += _POSTING * settings.layout.keys + _OTHER_POSTINGS + id_bytes + _ROW
    if settings.exact:
        size += _in_pages(features * (16 if settings.weighted else 8))
    if settings.containment:
        samples = features / settings.containment_modulus
        size += _in_pages(8 * samples) + _SAMPLE_POSTING * samples
    return size * _TREE_OVERHEAD


def _in_pages(mean: float) -> float:
    """Rows of varied length waste next to nothing while short, and half a page each when long."""
    return mean + _PAGE / 2 * mean**2 / (mean**2 + _HALF_WASTE**2)
