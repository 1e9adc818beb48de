"""Random operations on an index, against a dict and brute force."""

import random
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pytest

from neardup_db import Document, Index
from neardup_db.engine.lsm import merge_policy, scan, tail
from neardup_db.engine.query import many
from neardup_db.engine.upkeep import compaction
from neardup_db.store import transaction
from tests import texts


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


@dataclass
class Entry:
    id: object
    text: str
    meta: object
    batch: object
    seen: int
    age: int


class Model:
    """Scores come from signing each text alone and comparing every pair: no store is involved."""

    def __init__(self, index):
        self.signer, self.entries, self.clock = index._signer, {}, 0
        self.signed, self.scores = {}, {}

    def score(self, one, other):
        if (one, other) not in self.scores:
            for text in {one, other} - self.signed.keys():
                signed = self.signer.sign([text])
                self.signed[text] = signed, set(self.signer.record.keys(signed)[0].tolist())
            (left, left_keys), (right, right_keys) = self.signed[one], self.signed[other]
            score, first = 0.0, np.zeros(1, np.int64)
            if left_keys & right_keys:
                score = float(self.signer.score(left, first, right, first)[0])
                assert score == pytest.approx(texts.exact_jaccard(one, other), abs=0.1)
            self.scores[one, other] = score
        return self.scores[one, other]

    def ordered(self):
        return sorted(self.entries.values(), key=lambda entry: entry.age)

    def query(self, text):
        scored = [(entry, self.score(text, entry.text)) for entry in self.ordered() if text]
        return sorted((each for each in scored if each[1] >= 0.8), key=lambda each: -each[1])

    def add(self, id, text, meta, seen, batch):
        old = self.entries.pop(str(id), None)
        self.clock += 1
        if text:
            same = old and texts.shingles(old.text) == texts.shingles(text)
            age = old.age if same else self.clock
            self.entries[str(id)] = Entry(id, text, meta, batch, seen, age)

    def add_if_new(self, id, text, seen):
        old = self.entries.get(str(id))
        if old and old.text == text:
            old.seen = max(old.seen, seen)
            return "unchanged", None
        self.entries.pop(str(id), None)
        if not text:
            return "empty", None
        for entry, _ in self.query(text):
            entry.seen = max(entry.seen, seen)
            return "duplicate", entry.id
        self.add(id, text, None, seen, None)
        return "updated" if old else "new", None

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

    def document(self, id):
        meta = self.chance.choice([None, {"n": self.chance.random()}, "m" * 900])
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

    def add_if_new(self):
        id, seen = self.id(), self.chance.randrange(10**9)
        old = self.model.entries.get(str(id))
        text = old.text if old and self.chance.random() < 0.3 else self.text()
        verdict = self.index.add_if_new(id, text, seen=seen)
        expected = self.model.add_if_new(id, text, seen)
        assert (verdict.status, verdict.match and verdict.match.id) == expected

    def delete(self):
        ids = [self.id() for _ in range(self.chance.choice([1, 1, 60]))]
        removed = [self.model.entries.pop(str(id), None) for id in ids]
        assert self.index.delete_many(ids) == sum(map(bool, removed))

    def delete_where(self):
        if self.chance.random() < 0.5:
            doomed = [key for key, entry in self.model.entries.items() if entry.batch == "a"]
            assert self.index.delete_batch("a") == len(doomed)
        else:
            doomed = [key for key, entry in self.model.entries.items() if entry.seen < 2e8]
            assert self.index.expire(before=2e8) == len(doomed)
        for key in doomed:
            del self.model.entries[key]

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
        text, limit = self.text(), self.chance.choice([None, 1, 3])
        found = [(m.id, m.similarity, m.meta) for m in self.index.query(text, limit=limit)]
        assert found == [(e.id, score, e.meta) for e, score in self.model.query(text)][:limit]

    def new_pairs(self):
        pairs = self.index.pairs(since=self.cursor)
        found = [(pair.a, pair.b, pair.similarity) for pair in pairs]
        assert sorted(found, key=repr) == sorted(self.model.pairs(self.cursor_age), key=repr)
        self.cursor, self.cursor_age = pairs.cursor, self.model.clock

    def compare_all(self):
        index, model, entries = self.index, self.model, self.model.ordered()
        assert list(index) == [entry.id for entry in entries]
        assert len(index) == len(entries)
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
    return session.index


@pytest.mark.parametrize(
    ("seed", "settings"), [(1, {}), (2, {}), (3, {"exact": True}), (4, {"containment": True})]
)
def test_random_operations_agree_with_the_model(tmp_path, seed, settings):
    run(tmp_path / "index", seed, settings, 400)
