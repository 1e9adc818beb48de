"""The middleware's recent verdicts, by which the pipeline avoids dropping a page for itself."""

from collections import OrderedDict
from weakref import WeakKeyDictionary

from scrapy.crawler import Crawler

from neardup_db.results import Id, Verdict

_REMEMBERED = 100_000


class JudgedPages:
    """The verdicts on one crawler's responses, by URL."""

    def __init__(self) -> None:
        self._verdicts: OrderedDict[Id, Verdict] = OrderedDict()
        self._claimed: set[Id] = set()
        #: Whether the crawler has the middleware.
        self.is_in_use = False

    def note(self, url: str, verdict: Verdict) -> None:
        self._verdicts[url] = verdict
        self._verdicts.move_to_end(url)
        self._claimed.discard(url)
        if len(self._verdicts) > _REMEMBERED:
            self._claimed.discard(self._verdicts.popitem(last=False)[0])

    def verdict_on(self, id: Id) -> Verdict | None:
        """That on the page whose URL is an item's id."""
        if verdict := self._verdicts.get(id):
            self._claimed.add(id)
        return verdict

    def corrected(self, verdict: Verdict) -> Verdict:
        """The first item to match a page is that page's own, under another id."""
        if verdict.match is None or verdict.match.id in self._claimed:
            return verdict
        return self.verdict_on(verdict.match.id) or verdict


_PAGES: WeakKeyDictionary[Crawler, JudgedPages] = WeakKeyDictionary()


def pages_of(crawler: Crawler) -> JudgedPages:
    return _PAGES.setdefault(crawler, JudgedPages())
