"""Random operations on an index, against a dict and brute force."""

import random
from dataclasses import astuple, dataclass
from itertools import combinations

import numpy as np
import pytest

from neardup_db import Document, Index
from neardup_db.engine.lsm import merge_policy, scan, tail
from neardup_db.engine.query import components, many, one
from neardup_db.engine.upkeep import compaction
from neardup_db.engine.write.verdicts import neighbors
from neardup_db.store import transaction
from tests import texts
from tools.stress.workload import audit_here


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    """A few hundred documents then pass through many blocks, runs and half-done merges."""
    monkeypatch.setattr(tail, "MAX_POSTINGS", 300)
    monkeypatch.setattr(transaction, "BLOCK_SIZE", 700)
    monkeypatch.setattr(merge_policy, "SMALLEST_STEP", 400)
    monkeypatch.setattr(merge_policy, "CREDIT_PER_POSTING", 3)
    monkeypatch.setattr(merge_policy, "_CREDIT_PER_COMMIT", 50)
    monkeypatch.setattr(scan, "_BYTES_PER_POSTING", 0.05)
    monkeypatch.setattr(scan, "SLICE", 100)
    monkeypatch.setattr(many, "_POSTINGS_PER_STEP", 600)
    monkeypatch.setattr(many, "_PAIRS_PER_STEP", 40)
    monkeypatch.setattr(one, "_SPARES", 1)
    monkeypatch.setattr(one, "_LONGEST_SHORTLIST", 5)
    monkeypatch.setattr(neighbors, "_SHORTLIST", 1)
    monkeypatch.setattr(components, "CROWD", 3)
    monkeypatch.setattr(components, "_PAIRS_PER_ROUND", 0.5)


@dataclass
class Entry:
    id: object
    text: str
    meta: object
    batch: object
    seen: int
    age: int


@dataclass
class Remembered:
    id: object
    text: str
    batch: object
    seen: int
    # The original, which stays this very entry when it is deleted or replaced.
    original: Entry


class Model:
    """Scores come from signing each text alone and comparing every pair: no store is involved."""

    def __init__(self, index):
        self.signer, self.entries, self.clock = index._signer, {}, 0
        self.signed, self.scores = {}, {}
        self.remembers, self.aliases = index.settings.aliases, {}

    def score(self, first, second, candidates_only=True):
        if (first, second) not in self.scores:
            for text in {first, second} - self.signed.keys():
                signed = self.signer.sign([text])
                self.signed[text] = signed, set(self.signer.record.keys(signed)[0].tolist())
            (left, left_keys), (right, right_keys) = self.signed[first], self.signed[second]
            row, is_candidate = np.zeros(1, np.int64), bool(left_keys & right_keys)
            score = float(self.signer.score(left, row, right, row)[0])
            if is_candidate:
                assert score == pytest.approx(texts.exact_jaccard(first, second), abs=0.1)
            self.scores[first, second] = score, is_candidate
        score, is_candidate = self.scores[first, second]
        return score if is_candidate or not candidates_only else 0.0

    def ordered(self):
        return sorted(self.entries.values(), key=lambda entry: entry.age)

    def query(self, text, where=None):
        entries = [entry for entry in self.ordered() if not where or entry.meta == where]
        scored = [(entry, self.score(text, entry.text)) for entry in entries if text]
        return sorted((each for each in scored if each[1] >= 0.8), key=lambda each: -each[1])

    def is_stored(self, entry):
        return self.entries.get(str(entry.id)) is entry

    def canonical(self, id):
        entry = (
            self.aliases[str(id)].original if str(id) in self.aliases else self.entries.get(str(id))
        )
        return entry if entry and self.is_stored(entry) else None

    def hand_over(self, id, old, text, end):
        """An id that comes back like its family takes that to the document that it ends as."""
        alias, family = self.aliases.get(str(id)), None
        if old and self.score(old.text, text, candidates_only=False) >= 0.8:
            family = old
        elif alias and alias.text == text and not self.is_stored(alias.original):
            family = alias.original
        for each in self.aliases.values():
            if each.original is family:
                each.original = end

    def add(self, id, text, meta, seen, batch):
        old = self.entries.pop(str(id), None)
        self.clock += 1
        if text:
            same = old and texts.shingles(old.text) == texts.shingles(text)
            age = old.age if same else self.clock
            self.entries[str(id)] = Entry(id, text, meta, batch, seen, age)
            self.hand_over(id, old, text, self.entries[str(id)])
        self.aliases.pop(str(id), None)

    def turn_away(self, id, text, seen, batch, original):
        known = self.aliases.get(str(id))
        if not self.remembers:
            original.seen = max(original.seen, seen)
        if known and known.original is original:
            known.text, known.seen = text, max(known.seen, seen)
        elif self.aliases.pop(str(id), None) or self.remembers:
            self.aliases[str(id)] = Remembered(id, text, batch, seen, original)

    def add_if_new(self, id, text, seen, batch, where):
        old = self.entries.get(str(id))
        if old and old.text == text:
            old.seen = max(old.seen, seen)
            old.meta = where or old.meta
            return "unchanged", None, None
        for entry, score in self.query(text, where):
            if entry is not old:
                self.entries.pop(str(id), None)
                self.hand_over(id, old, text, entry)
                self.turn_away(id, text, seen, batch, entry)
                return "duplicate", entry.id, score
        self.add(id, text, where, seen, batch)
        if old and text:
            return "updated", None, self.score(old.text, text, candidates_only=False)
        return "new" if text else "empty", None, None

    def pairs(self, since=0):
        candidates = (each for each in combinations(self.ordered(), 2) if each[1].age > since)
        scored = ((a.id, b.id, self.score(a.text, b.text)) for a, b in candidates)
        return [each for each in scored if each[2] >= 0.8]

    def stars(self):
        claimed, groups = set(), []
        for center in self.ordered():
            if center.age not in claimed:
                found = [entry for entry, _ in self.query(center.text) if entry.age not in claimed]
                claimed.update(entry.age for entry in found)
                groups.append([entry.id for entry in sorted(found, key=lambda entry: entry.age)])
        return [group for group in groups if len(group) > 1]

    def collapse(self, ids):
        groups = []
        for id in ids:
            entry = self.canonical(id)
            for leader, members in groups:
                if entry and leader and self.score(leader.text, entry.text) >= 0.8:
                    members.append(id)
                    break
            else:
                groups.append((entry, [id]))
        return [members for _, members in groups]

    def components(self):
        group_of = {}
        for a, b, _ in self.pairs():
            joined = group_of.get(a, frozenset([a])) | group_of.get(b, frozenset([b]))
            group_of.update(dict.fromkeys(joined, joined))
        return set(group_of.values())


class Session:
    def __init__(self, path, seed, settings):
        self.path, self.chance = path, random.Random(seed)
        self.index, self.other = Index(path, **settings), Index(path)
        self.model = Model(self.index)
        self.cursor, self.cursor_age = self.index.pairs().cursor, 0

    def text(self):
        chance = self.chance
        if chance.random() < 0.03:
            return ""
        return texts.edited(
            texts.text(chance.randrange(30)), chance.randrange(3), chance.randrange(3)
        )

    def id(self):
        number = self.chance.randrange(200)
        return self.chance.choice([number, str(number), f"{number}/" + "é" * number])

    def scope(self):
        return self.chance.choice([None, None, {"site": "a"}, {"site": "b"}])

    def document(self, id):
        meta = self.chance.choice(
            [self.scope(), self.scope(), {"n": self.chance.random()}, "m" * 900]
        )
        return Document(id, self.text(), meta, self.chance.randrange(10**9))

    def add(self):
        new = self.document(self.id())
        assert self.index.add(new.id, new.content, new.meta, seen=new.seen) == bool(new.content)
        self.model.add(new.id, new.content, new.meta, new.seen, None)

    def add_many(self):
        ids = {str(id): id for id in (self.id() for _ in range(self.chance.randrange(40)))}
        documents, batch = list(map(self.document, ids.values())), self.chance.choice("abc")
        self.index.add_many(documents, batch)
        for new in documents:
            self.model.add(new.id, new.content, new.meta, new.seen, batch)

    def visit(self, where):
        """A document that is new, or comes back as it was, a little changed, or changed."""
        chance, model, id = self.chance, self.model, self.id()
        if model.aliases and chance.random() < 0.5:
            alias = chance.choice(list(model.aliases.values()))
            id = chance.choice([alias, alias, alias.original]).id
        text = self.text()
        if old := model.entries.get(str(id)) or model.aliases.get(str(id)):
            id = old.id
            text = chance.choice([old.text, old.text, texts.edited(old.text), text])
        return Document(id, text, where, chance.randrange(10**9))

    def add_if_new(self):
        where, batch = self.scope(), self.chance.choice([None, "a", "b"])
        visits = [self.visit(where) for _ in range(self.chance.choice([1, 1, 20]))]
        if len(visits) > 1:
            verdicts = self.index.add_many_if_new(visits, batch=batch, where=where)
        else:
            id, text, meta, seen = astuple(visits[0])[:4]
            verdicts = [self.index.add_if_new(id, text, meta, seen=seen, batch=batch, where=where)]
        assert [(v.status, v.match and v.match.id, v.similarity) for v in verdicts] == [
            self.model.add_if_new(new.id, new.content, new.seen, batch, where) for new in visits
        ]

    def add_again(self):
        new = self.visit(None)
        self.index.add(new.id, new.content, seen=new.seen)
        self.model.add(new.id, new.content, None, new.seen, None)

    def set_meta(self):
        if entries := self.model.ordered():
            entry = self.chance.choice(entries)
            entry.meta = self.scope()
            self.index.set_meta(entry.id, entry.meta)

    def switch_aliases(self):
        if self.model.aliases:
            self.model.remembers = self.chance.random() < 0.7
            self.other.configure(aliases=self.model.remembers)

    def delete(self):
        ids = [self.id() for _ in range(self.chance.choice([1, 1, 60]))]
        entries, aliases = self.model.entries, self.model.aliases
        removed = [entries.pop(str(id), None) or aliases.pop(str(id), None) for id in ids]
        assert self.index.delete_many(ids) == sum(map(bool, removed))

    def delete_where(self):
        by_batch, before = self.chance.random() < 0.5, len(self.model.entries)
        deleted = self.index.delete_batch("a") if by_batch else self.index.expire(before=2e8)
        for rows in (self.model.entries, self.model.aliases):
            for key, row in list(rows.items()):
                if row.batch == "a" if by_batch else row.seen < 2e8:
                    del rows[key]
        assert deleted == before - len(self.model.entries)

    def transaction(self):
        with self.index.transaction():
            for _ in range(5):
                self.chance.choice([self.add, self.delete, self.add_if_new, self.add_many])()
            self.query()

    def rolled_back(self):
        with pytest.raises(ZeroDivisionError), self.index.transaction():
            self.index.add_many(
                [(self.id(), self.text()) for _ in range(self.chance.randrange(30))]
            )
            self.index.delete_many(self.id() for _ in range(20))
            _ = 1 / 0

    def compact(self):
        """Writes land in the middle of the copy, and again just before the switch."""

        def write(*_):
            self.chance.choice([self.add, self.add_many, self.delete, self.add_if_new])()

        def lock():
            write()
            return type(database).lock(database)

        database = Index(self.path)._database
        database.lock = lock
        compaction.compact(database, lambda done: self.chance.random() < 0.1 and write())

    def reopen(self):
        self.index.close()
        self.index = Index(self.path)

    def switch_handle(self):
        self.index, self.other = self.other, self.index

    def query(self):
        text, limit, where = self.text(), self.chance.choice([None, 1, 3]), self.scope()
        found = [
            (m.id, m.similarity, m.meta) for m in self.index.query(text, None, limit, where=where)
        ]
        assert (
            found == [(e.id, score, e.meta) for e, score in self.model.query(text, where)][:limit]
        )

    def nearest(self):
        text, limit, where = self.text(), self.chance.choice([None, 1, 12]), self.scope()
        entries = [e for e in self.model.ordered() if text and (not where or e.meta == where)]
        scored = [(e.id, self.model.score(text, e.text, candidates_only=False)) for e in entries]
        found = [(m.id, m.similarity) for m in self.index.nearest(text, limit, where=where)]
        assert found == sorted(scored, key=lambda each: -each[1])[:limit]

    def collapse(self):
        ids = list({str(id): id for id in (self.id() for _ in range(40))}.values())
        assert [cluster.members for cluster in self.index.collapse(ids)] == self.model.collapse(ids)

    def compare_aliases(self):
        index, model, aliases = self.index, self.model, list(self.model.aliases.values())
        originals = [(entry := model.canonical(alias.id)) and entry.id for alias in aliases]
        assert {
            (a.id, a.duplicate_of, a.batch, a.seen.timestamp()) for a in index.turned_away()
        } == {
            (a.id, original, a.batch, a.seen)
            for a, original in zip(aliases, originals, strict=True)
        }
        assert index.stats().aliases == len(aliases)
        for alias, original in list(zip(aliases, originals, strict=True))[::5]:
            assert index.canonical(alias.id) == original
            if original is not None:
                family = [each.id for each in aliases if each.original is alias.original]
                assert (index.aliases(original), index.get(original).aliases) == (
                    family,
                    len(family),
                )

    def new_pairs(self):
        pairs = self.index.pairs(since=self.cursor)
        found = [(pair.a, pair.b, pair.similarity) for pair in pairs]
        assert sorted(found, key=repr) == sorted(self.model.pairs(self.cursor_age), key=repr)
        self.cursor, self.cursor_age = pairs.cursor, self.model.clock

    def compare_all(self):
        index, model, entries = self.index, self.model, self.model.ordered()
        assert list(index) == [entry.id for entry in entries]
        assert len(index) == len(entries)
        self.compare_aliases()
        for entry in self.chance.sample(entries, min(10, len(entries))):
            stored = index.get(entry.id)
            assert (stored.meta, stored.batch) == (entry.meta, entry.batch)
            assert stored.seen.timestamp() == entry.seen
            assert stored.signature == index.sign(entry.text)
            others = [other.id for other, _ in model.query(entry.text) if other is not entry]
            assert [match.id for match in index.neighbors(entry.id)] == others
        found = [(pair.a, pair.b, pair.similarity) for pair in index.pairs()]
        assert sorted(found, key=repr) == sorted(model.pairs(), key=repr)
        assert [cluster.members for cluster in index.clusters()] == model.stars()
        connected = [frozenset(cluster.members) for cluster in index.clusters(connected=True)]
        assert (len(connected), set(connected)) == (len(set(connected)), model.components())
        asked, limit = [self.text() for _ in range(30)], self.chance.choice([None, 2])
        answers = [[match.id for match in each] for each in index.query_many(asked, limit=limit)]
        assert answers == [[entry.id for entry, _ in model.query(text)][:limit] for text in asked]


WEIGHTS = {
    "add": 20,
    "add_many": 10,
    "add_if_new": 15,
    "add_again": 5,
    "set_meta": 3,
    "switch_aliases": 1,
    "compare_aliases": 3,
    "nearest": 2,
    "collapse": 1,
    "delete": 10,
    "delete_where": 1,
    "transaction": 2,
    "rolled_back": 2,
    "compact": 1,
    "reopen": 2,
    "switch_handle": 5,
    "query": 15,
    "new_pairs": 5,
    "compare_all": 2,
}


def run(path, seed, settings, steps):
    session, half_done_merges = Session(path, seed, settings), 0
    for name in session.chance.choices(list(WEIGHTS), list(WEIGHTS.values()), k=steps):
        getattr(session, name)()
        runs = session.index._database.read(lambda snapshot: snapshot.manifest.runs)
        half_done_merges += any(run.inputs and run.postings for run in runs)
    session.compare_all()
    assert half_done_merges
    assert audit_here(path, lambda done: None).problems == ()
    return session.index


@pytest.mark.parametrize(
    ("seed", "settings"),
    [
        (1, {}),
        (2, {"aliases": True}),
        (3, {"exact": True, "aliases": True}),
        (4, {"containment": True}),
    ],
)
def test_random_operations_agree_with_the_model(tmp_path, seed, settings):
    run(tmp_path / "index", seed, settings, 320)
