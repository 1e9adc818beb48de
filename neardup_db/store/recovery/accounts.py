"""The check that no page is both in use and listed as free, which no single page can show.

Without it a reader could follow a damaged pointer to an old page, which has good checksums, and
a writer could put new data over pages that are in use.
"""

from collections.abc import Iterator

import numpy as np

from neardup_db.arrays import Ints, spans
from neardup_db.store.recovery.pages import NO_PAGE, Meta, PageError, PageFile, Walk, sound_page

_PAGES_AT_ONCE = 256


def require_fit_to_read(file: PageFile, meta: Meta) -> None:
    """No branch leads to a free page. This reads about one page in 5,000."""
    try:
        free = Walk(file).free_pages(meta)
    except PageError:
        # Readers have no other use for the list.
        return
    is_free = np.zeros(min(meta.pages, len(file)), bool)
    is_free[free[free < len(is_free)]] = True
    try:
        for pages in _pages_in_use(file, meta, len(is_free), with_values=False):
            if is_free[pages].any():
                break
        else:
            return
    except PageError:
        # A reader that needs this page will find it damaged too.
        return
    raise PageError(f"page {pages[is_free[pages]][0]} of the last commit is listed as free")


def require_fit_to_write(file: PageFile, meta: Meta) -> None:
    """No page has two uses. This reads the branches and leaves: about one page in 50."""
    walk = Walk(file)
    free, claims = walk.free_pages(meta), 0
    uses = np.frombuffer(walk.reached, np.uint8)
    before = np.count_nonzero(uses)
    for pages in _pages_in_use(file, meta, min(meta.pages, len(uses)), with_values=True):
        uses[pages] = 1
        claims += len(pages)
    # A sound file can end before its last free pages.
    inside = free[free < len(uses)]
    uses[inside] = 1
    if np.count_nonzero(uses) != before + claims + len(inside):
        raise PageError("a page is listed as free, but is in use or listed again")


def _pages_in_use(file: PageFile, meta: Meta, limit: int, *, with_values: bool) -> Iterator[Ints]:
    """The pages of the main tree, a level at a time. All must be below `limit`."""
    if meta.main.root == NO_PAGE:
        return
    if meta.main.root >= limit:
        raise PageError(f"page {meta.main.root} is outside the file")
    yield (level := np.array([meta.main.root], np.int64))
    for depth in range(meta.main.depth, 1 - with_values, -1):
        if len(level) > limit:
            raise PageError("a page is used twice")
        below = [level[:0]]
        for start in range(0, len(level), _PAGES_AT_ONCE):
            numbers = level[start : start + _PAGES_AT_ONCE].tolist()
            file.prefetch(numbers)
            found = b"".join([sound_page(file, number, depth, limit)[1] for number in numbers])
            _, sizes, pages = np.frombuffer(found, np.int64).reshape(-1, 3).T
            if depth == 1:
                yield spans(pages[pages > 0], file.span(sizes[pages > 0]))
            else:
                below.append(pages)
        yield (level := np.concatenate(below))
