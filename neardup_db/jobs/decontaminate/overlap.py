"""The matcher for which a row is hit if it shares a run of words with an item."""

import numpy as np

from neardup_db.arrays import Mask, distinct, firsts, spans
from neardup_db.jobs.decontaminate.hits import Contents, Findings, Hit, Tally
from neardup_db.jobs.decontaminate.reference import Items, ReferenceFiles, are_common, most_hit
from neardup_db.settings import Settings
from neardup_db.signing.runs import Cutter, RunFinder, Words

#: The most words of a passage that the dropped file quotes.
QUOTED_WORDS = 200
#: An item of fewer words than this can be hit by chance.
_FEW_WORDS = 5


class Overlap:
    """A `Matcher` whose keys are runs. The width of its settings is the number of words in one."""

    def __init__(self, files: ReferenceFiles, settings: Settings, workers: int) -> None:
        self.settings, self.items, cutter = settings, Items(), Cutter(settings)

        def cut(texts: list[str]) -> tuple[Words, Mask]:
            words = cutter.cut(texts, workers)
            return words, words.counts > 0

        self._finder = RunFinder(cutter, self.items.read(files, settings, cut))
        runs, holders = self._finder.repeats.T
        others = self.items.files_of(holders)
        is_other = others != self.items.files_of(self._finder.first_holders(runs))
        pairs = distinct(runs[is_other] << 32 | others[is_other])
        #: Pairs of a run and a file that has it too, after its first.
        self._shared_runs, self._other_files = pairs >> 32, pairs & 0xFFFFFFFF

    def match(self, contents: Contents, workers: int) -> tuple[dict[int, Hit], Tally]:
        finder = self._finder
        rows, runs, passages = finder.find(contents, workers)
        tally = Tally(empty=int(np.count_nonzero(passages["words_in_text"] == 0)))
        if not len(rows):
            return {}, tally
        starts = self._shared_runs.searchsorted(runs)
        counts = self._shared_runs.searchsorted(runs, "right") - starts
        files = self.items.files_of(finder.first_holders(runs))
        tally.count(
            runs,
            np.concatenate((rows, rows.repeat(counts))),
            np.concatenate((files, self._other_files[spans(starts, counts)])),
        )
        rows = rows[firsts(rows)]
        passages = passages[rows]
        found = zip(finder.items_at(passages["start"]).tolist(), passages.tolist(), strict=True)
        hits = (
            Hit(*self.items.place(item), None, finder.words(start, end, QUOTED_WORDS), words)
            for item, (start, end, words, _) in found
        )
        return dict(zip(rows.tolist(), hits, strict=True)), tally

    def findings(self, tally: Tally, rows: int) -> Findings:
        finder, (runs, counts) = self._finder, tally.rows_by_key()
        again = finder.repeats[np.isin(finder.repeats[:, 0], runs)]
        holders = np.concatenate((finder.first_holders(runs), again[:, 1]))
        places = np.concatenate((np.arange(len(runs)), runs.searchsorted(again[:, 0])))
        # Each item that was found, with the one of its runs that most rows have.
        order = np.lexsort((-counts[places], holders))
        order = order[firsts(holders[order])]
        items, runs, counts = holders[order], runs[places[order]], counts[places[order]]

        def listed(chosen: Mask) -> str:
            def describe(at: int) -> str:
                words = finder.run_words(int(runs[chosen][at]))
                return f'{self.items.name(int(items[chosen][at]))}, "{words:.200}"'

            return most_hit(counts[chosen], describe)

        warnings, short = self.items.warnings, finder.lengths[items] < _FEW_WORDS
        advice = "Take them out of the reference, or list their words in a file for --ignore."
        if short.any():
            warnings.append(
                f"These reference items are so short that rows may hold them by chance: "
                f"{listed(short)}. {advice}"
            )
        if (common := are_common(counts, rows) & ~short).any():
            warnings.append(
                f"These reference items have words so common that they may be no leak: "
                f"{listed(common)}. {advice}"
            )
        return Findings(self.items.hits(items, tally), warnings, self.items.notices)
