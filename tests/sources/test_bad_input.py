"""Bad input stops with its file and line, or is set aside while the rest is read."""

import gzip
import json
import random
import tracemalloc

import pytest

from neardup_db.errors import InputError, LimitError, NearDupError, SettingsError
from neardup_db.sources import Reader, RejectsFile, find_sources, streams
from tests.sources.support import (
    COMPRESSORS,
    PAIRS,
    ROWS,
    TABLE_FORMATS,
    jsonl,
    pairs,
    read,
    rewrite,
    save,
)


@pytest.mark.parametrize(
    "options",
    [
        {"text_fields": ("body",)},
        {"text_fields": ("text", "body")},
        {"id_field": "body"},
        {"meta_fields": ("body",)},
    ],
)
@pytest.mark.parametrize("name", TABLE_FORMATS)
def test_a_wrong_field_lists_the_fields_found_even_with_rejects(tmp_path, name, options):
    path = save(tmp_path / name, TABLE_FORMATS[name](ROWS))
    with pytest.raises(InputError, match=f"{name}.*no field 'body'.*'id', 'text', 'lang'"):
        read(path, on_reject=[].append, **options)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ('{"id": "x", "text": "cut', "invalid JSON"),
        ('{"id": "x"}', "no field 'text'"),
        ('{"text": {"a": "b"}}', "'text.a'"),
        ('{"id": [1], "text": ""}', "an id must be"),
        ('{"id": 1e18, "text": ""}', "lost digits"),
        ('["text"]', "must be a JSON object"),
        ("null", "must be a JSON object"),
        ('{"text": "", "n": ' + "9" * 5000 + "}", "too many digits"),
        ('{"text": ' + "[" * 300 + "]" * 300 + "}", "256 levels"),
        ('{"text": ' + "[" * 500_000, "256 levels"),
    ],
    ids=lambda value: value[:20],
)
@pytest.mark.parametrize("at", [0, 2])
def test_a_malformed_json_line(tmp_path, bad, cause, at):
    # Only a long file is given to the faster parser.
    padding = " " * 50_000 * at
    path = save(tmp_path / "a.jsonl", jsonl(ROWS[:at]) + bad + "\n" + jsonl(ROWS[at:]) + padding)
    with pytest.raises(InputError, match=f"a.jsonl, line {at + 1}: .*{cause}"):
        read(path)
    sources = find_sources(path)
    with RejectsFile(tmp_path / "rejects", sources) as rejects:
        assert [(row.id, row.content) for row in Reader(sources, on_reject=rejects)] == PAIRS
    reject = json.loads((tmp_path / "rejects").read_text())
    assert (reject["source"], reject["line"], reject["raw"]) == (str(path), at + 1, bad)


@pytest.mark.parametrize("bad", ["x,too,many,cells", "x", 'x,"stray quote,en', 'x,"a" b,en'])
def test_a_malformed_csv_row_spoils_no_other(tmp_path, bad):
    path = save(tmp_path / "a.csv", f'id,text,lang\na,"two\nlines",en\n{bad}\nb,plain,en\n')
    with pytest.raises(InputError, match=r"a\.csv, line 4: "):
        read(path)
    rejects = []
    assert pairs(path, rejects.append) == [("a", "two\nlines"), ("b", "plain")]
    assert [reject.raw for reject in rejects] == [bad.encode() + b"\n"]


def test_two_columns_of_one_name_are_ambiguous(tmp_path):
    with pytest.raises(InputError, match="'Text' or 'TEXT'"):
        read(save(tmp_path / "a.csv", "Text,TEXT\na,b\n"))


def test_a_bad_item_in_an_array_spoils_no_other(tmp_path):
    path = save(tmp_path / "a.json", '[\n{"text": "a"},\n{text: 1},\n7,\n{"text": "b"}\n]')
    rejects = []
    assert [row.content for row in read(path, rejects.append)] == ["a", "b"]
    assert [reject.line for reject in rejects] == [3, 4]


@pytest.mark.parametrize("cut", [1, 10])
def test_a_truncated_array_is_refused_and_can_be_rewritten_whole(tmp_path, cut):
    path = save(tmp_path / "a.json", json.dumps(ROWS)[:-cut])
    with pytest.raises(InputError, match="never closed"):
        read(path)
    assert json.loads(rewrite(path, lambda number: True, damaged=True)) == ROWS[: 3 - cut // 10]


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_a_truncated_archive_gives_the_rows_before_the_cut(tmp_path, suffix):
    rows = [{"id": n, "text": f"row {n}"} for n in range(400)]
    first, second = (COMPRESSORS[suffix](jsonl(part).encode()) for part in (rows[:200], rows[200:]))
    path = save(tmp_path / f"a.jsonl{suffix}", first + second[: len(second) // 2])
    rejects = []
    ids = [row.id for row in read([path, save(tmp_path / "b.jsonl", jsonl(ROWS))], rejects.append)]
    count = len(ids) - 3
    assert count >= 200 and ids == [*range(count), "a", "b", "c"]
    assert [(reject.line, reject.number) for reject in rejects] == [(count + 1, None)]
    with pytest.raises(InputError, match=f"a.jsonl{suffix}, line {count + 1}: .* truncated"):
        read(path)
    with pytest.raises(InputError, match="truncated"):
        rewrite(path, lambda number: True)
    assert len(read(save(path, rewrite(path, lambda number: True, damaged=True)))) == count


@pytest.mark.parametrize(("name", "head"), [("a.jsonl", b""), ("a.csv", b"text\n"), ("a.txt", b"")])
def test_an_endless_row_is_refused_under_bounded_memory(tmp_path, monkeypatch, name, head):
    monkeypatch.setattr(streams, "MAX_ROW_BYTES", 2 << 20)
    path = save(tmp_path / f"{name}.gz", gzip.compress(head) + gzip.compress(b"x" * 10**6) * 40)
    tracemalloc.start()
    try:
        with pytest.raises(LimitError, match="larger than the limit"):
            read(path)
        assert tracemalloc.get_traced_memory()[1] < 10 << 20
    finally:
        tracemalloc.stop()


def test_reading_goes_on_after_a_row_over_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "MAX_ROW_BYTES", 2 << 20)
    path = save(tmp_path / "a.jsonl", "x" * (5 << 20) + "\n" + jsonl(ROWS))
    assert [(row.id, row.line) for row in read(path, [].append)] == [("a", 2), ("b", 3), ("c", 4)]


@pytest.mark.parametrize("weight", ["-1", "NaN", "Infinity", '"3"', "null"])
def test_bad_weights(tmp_path, weight):
    with pytest.raises(InputError, match="line 1: the weight of 'a'"):
        read(save(tmp_path / "a.jsonl", f'{{"text": {{"a": {weight}}}}}'), content="features")


def test_deep_html_is_refused_with_its_file(tmp_path):
    with pytest.raises(LimitError, match=r"a\.html.*nested"):
        read(save(tmp_path / "a.html", "<div>" * 20_000))


def test_rejects_never_overwrite_an_input(tmp_path):
    path = save(tmp_path / "a.jsonl", jsonl(ROWS))
    (tmp_path / "link").symlink_to(path)
    with pytest.raises(SettingsError, match="overwrite the input"):
        RejectsFile(tmp_path / "link", find_sources(path))
    assert pairs(path) == PAIRS


@pytest.mark.parametrize("name", [*TABLE_FORMATS, "a.txt", "a.html", "unknown"])
def test_random_damage_raises_only_our_errors(tmp_path, name):
    rng = random.Random(name)
    whole = save(tmp_path / name, TABLE_FORMATS.get(name, jsonl)(ROWS)).read_bytes()
    refused = 0
    for _ in range(150):
        data = bytearray(rng.choice([whole, whole, gzip.compress(whole, mtime=0)]))
        for _ in range(rng.randint(1, 4)):
            data[rng.randrange(len(data))] = rng.choice(b'\0\xff\x81"\\\r\n,[]{}')
        try:
            read(save(tmp_path / name, bytes(data[: rng.choice([None, rng.randrange(len(data))])])))
        except NearDupError as error:
            assert name in str(error)
            refused += 1
    assert refused
