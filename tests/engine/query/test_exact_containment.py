import pytest

from neardup_db import Index
from tests import texts


@pytest.mark.parametrize("weighted", [False, True])
def test_an_exact_index_gives_exact_shares_in_both_directions(tmp_path, weighted):
    passages = [texts.text(seed, 60) for seed in range(40)]
    pages = [
        f"{texts.text(100 + at, 300)} {texts.edited(passage, at % 5, at)}"
        for at, passage in enumerate(passages)
    ]
    settings = {"exact": True, "containment": True, "weighted": weighted}
    with Index(tmp_path / "a", **settings) as long, Index(tmp_path / "b", **settings) as short:
        long.add_many(enumerate(pages))
        short.add_many(enumerate(passages))
        reported = 0
        for at, (passage, page) in enumerate(zip(passages, pages, strict=True)):
            shingles = texts.shingles(passage)
            share = len(shingles & texts.shingles(page)) / len(shingles)
            expected = [(at, share)] if share >= 0.8 else []
            for matches in (long.containing(passage), short.contained_in(page)):
                assert [(match.id, match.similarity) for match in matches] == expected
            reported += len(expected)
    assert 10 < reported < 35
