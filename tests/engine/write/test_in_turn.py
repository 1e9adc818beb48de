"""Many verdicts at once are those that the documents would get one by one."""

import random

import pytest

from neardup_db import Document, Index, InputError, Verdict
from neardup_db.engine.write.verdicts import in_turn, neighbors, within
from tools.stress.workload import require_sound, small_parts


def crawl(chance, count):
    """Few ids and few families of texts, so that rows meet each other in every way."""
    for moment in range(count):
        family = chance.randrange(8)
        words = [f"f{family}w{place}" for place in range(60)]
        for _ in range(chance.choice([0, 0, 0, 1, 3, 5])):
            words[chance.randrange(60)] = f"x{chance.randrange(3)}"
        words = words[: chance.choices([60, 2, 0], [20, 1, 1])[0]]
        id = chance.randrange(25)
        meta = chance.choice([None, {"site": "a"}, {"site": "b"}, {"site": "a", "at": moment}])
        seen = moment + chance.randrange(9)
        yield Document(chance.choice([id, str(id)]), " ".join(words), meta, seen, f"file {id % 3}")


def by_the_book(index, document, where):
    """The table of verdicts in the manual, from other calls. With exact scores no crowd counts."""
    id, text = document.id, document.content
    if 0 < len(set(text.split())) < 3:
        return Verdict("too_short")
    old = index.get(id)
    if old and old.signature == index.sign(text):
        if document.meta is not None:
            index.add(id, text, document.meta)
        return Verdict("unchanged")
    index.delete(id)
    if not text:
        return Verdict("empty")
    if matches := index.query(text, limit=1, where=where):
        return Verdict("duplicate", matches[0])
    index.add(id, text, document.meta)
    return Verdict("updated" if old else "new")


def state(index):
    documents = [
        (each.id, each.signature, each.meta, each.batch, each.seen, each.source)
        for each in map(index.get, index)
    ]
    return documents, [index.aliases(id) for id in index], set(index.turned_away())


@pytest.mark.parametrize("where", [None, {"site": "a"}])
def test_verdicts_follow_the_manual(tmp_path, where):
    documents = list(crawl(random.Random(1), 250))
    settings = {"width": 1, "exact": True, "min_features": 3}
    with Index(tmp_path / "a", **settings) as index, Index(tmp_path / "b", **settings) as model:
        with model.transaction():
            expected = [by_the_book(model, document, where) for document in documents]
        verdicts = index.add_many_if_new(documents[:100], where=where)
        verdicts += index.add_many_if_new(iter(documents[100:]), where=where)
        assert verdicts == expected
        assert len({verdict.status for verdict in verdicts}) == 6
        assert list(index) == list(model)


@pytest.mark.parametrize("seed", range(6))
def test_any_batches_leave_the_index_as_single_calls_do(tmp_path, seed, monkeypatch):
    chance = random.Random(seed)
    settings = {"width": 1, "min_features": 3, "aliases": seed % 2 == 1, "containment": seed == 2}
    if seed >= 4:
        monkeypatch.setattr(neighbors, "_PAIRS_PER_STEP", 5)
        monkeypatch.setattr(within, "_CANDIDATES_PER_STEP", 60)
        monkeypatch.setattr(in_turn, "_ROWS_PER_STEP", 16)
    with (
        small_parts(items=100),
        Index(tmp_path / "a", **settings) as index,
        Index(tmp_path / "b", **settings) as single,
    ):
        copies = [Document(each.id, each.content, each.meta, 0) for each in crawl(chance, 40)]
        index.add_many(copies)
        single.add_many(copies)
        for part in range(5):
            documents = list(crawl(chance, chance.choice([2, 30, 60])))
            options = {
                "batch": f"part {part}",
                "where": chance.choice([None, None, {"site": "a"}]),
                "threshold": chance.choice([None, 0.9]),
            }
            with single.transaction():
                expected = [single.add_many_if_new([each], **options)[0] for each in documents]
            verdicts = index.add_many_if_new(documents, **options)
            assert repr(verdicts) == repr(expected)
            assert state(index) == state(single)
    require_sound(tmp_path / "a")


def test_rows_of_one_batch_are_each_others_crowd(tmp_path):
    template = [f"t{place}" for place in range(310)]
    pages = [(n, [*template, *(f"p{n}w{place}" for place in range(44))]) for n in range(150)]
    pages += [(f"copy {n}", words) for n, words in pages[:5]]
    with Index(tmp_path / "a", unit="feature") as index, Index(tmp_path / "b", unit="feature") as b:
        with b.transaction():
            expected = [b.add_if_new(*page) for page in pages]
        assert index.add_many_if_new(pages[:90]) + index.add_many_if_new(pages[90:]) == expected
        # Some that were kept have a match, so it was the guard that kept them.
        assert any(index.neighbors(id) for id in index)


def test_an_error_has_the_verdicts_that_were_committed(tmp_path):
    text = "one two three four five six"
    with Index(tmp_path) as index:
        with pytest.raises(InputError) as caught:
            index.add_many_if_new([("a", text), ("b", text), ("c", 7), ("d", "other words")])
        assert caught.value.committed == 2
        assert [verdict.status for verdict in caught.value.verdicts] == ["new", "duplicate"]
        assert list(index) == ["a"]
        assert index.add_many_if_new([]) == []


def test_an_update_tells_how_like_the_old_version_it_is(tmp_path):
    with Index(tmp_path, unit="feature", exact=True) as index:
        index.add("a", range(10))
        verdicts = index.add_many_if_new([("a", range(8)), ("a", range(2)), ("a", range(5, 9))])
        assert [verdict.similarity for verdict in verdicts] == [0.8, 0.25, 0]
