"""Folders, globs, URLs, and files that are one document."""

import gzip
import io
import pickle
import random
import sys

import fsspec
import pytest

from neardup_db.errors import InputError
from neardup_db.sources import Reader, ReadOptions, RejectsFile, find_sources, total_size
from tests.sources.support import PAIRS, ROWS, jsonl, pairs, parquet, read, rewrite, save

NOISE = random.Random(0).randbytes(2000)


@pytest.fixture
def tree(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {
        "b.txt": "second",
        "a/deep.py": "first\0",
        "c [1].md.gz": gzip.compress(b"third"),
        "image.png": NOISE,
        "paper.pdf": "%PDF-1.4 plain",
        ".git/config": "hidden",
        "seen.ndb/CURRENT": "generation-1",
        "seen.ndb/generation-1/notes.txt": "inside an index",
    }
    for name, data in files.items():
        save(tmp_path / "docs" / name, data)
    (tmp_path / "docs/a/loop").symlink_to(tmp_path / "docs")
    (tmp_path / "docs/broken").symlink_to("nowhere")


@pytest.mark.parametrize("pattern", ["docs", "./docs/", "docs/*"])
def test_a_folder_gives_its_text_files_in_order(tree, pattern):
    sources, steps = find_sources(pattern), []
    reader = Reader(pickle.loads(pickle.dumps(sources)), on_progress=steps.append)
    assert [(row.id, row.source.name, row.content) for row in reader] == [
        ("docs/a/deep.py", "a/deep.py", "first\0"),
        ("docs/b.txt", "b.txt", "second"),
        ("docs/c [1].md.gz", "c [1].md.gz", "third"),
    ]
    assert (reader.rows, reader.skipped_files) == (3, 2)
    assert steps[-1] == total_size(sources)


def test_overlapping_patterns_and_exclusions(tree):
    sources = find_sources(["docs/c [1].md.gz", "docs/**/*.txt", "./docs"], exclude=["docs/a"])
    assert [source.name for source in sources] == ["c [1].md.gz", "b.txt", "image.png", "paper.pdf"]


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("docs/*.jsonl", r"no file matches docs/\*\.jsonl"),
        ("docs/missing.txt", "docs/missing.txt: No such file"),
        ("docs/seen.ndb", "is an index"),
        ("docs/image.png", "image.png: this is a binary file"),
        ("nosuch://a/b", "nosuch"),
    ],
)
def test_sources_that_give_nothing_are_errors(tree, pattern, message):
    with pytest.raises(InputError, match=message):
        read(pattern)


def test_bytes_are_the_file_as_stored(tmp_path):
    files = {"a.bin": NOISE, "b.gz": gzip.compress(b"x"), "c.json": b"{", "d.html": b"<p>"}
    for name, data in files.items():
        save(tmp_path / name, data)
    assert [row.content for row in read(tmp_path, content="bytes")] == list(files.values())
    assert read(tmp_path / "b.gz", content="bytes")[0].content == files["b.gz"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_text_and_html_files_in_each_encoding(tmp_path, encoding):
    text = "Déjà vu — “again”"
    path = save(tmp_path / "a.txt", text.encode(encoding))
    assert read(path)[0].content == text
    assert rewrite(path, lambda number: True) == path.read_bytes()
    page = save(tmp_path / "page", f"<!doctype html><p>{text}".encode(encoding))
    assert read(page)[0].content.text() == text


def test_a_page_declares_its_charset(tmp_path):
    path = save(tmp_path / "a.htm", "<meta charset=koi8-r><p>Привет".encode("koi8-r"))
    assert read(path)[0].content.text() == "Привет"


def test_prose_on_standard_input_is_one_document(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"Some text, and\nmore text")))
    assert [row.content for row in read("-")] == ["Some text, and\nmore text"]


@pytest.mark.parametrize("pattern", ["", "/*", "/a.*"])
def test_urls_go_through_fsspec(tmp_path, pattern):
    files, folder = fsspec.filesystem("memory"), f"/{tmp_path.name}"
    files.pipe(f"{folder}/a.jsonl.gz", gzip.compress(jsonl(ROWS).encode()))
    files.pipe(f"{folder}/a.parquet", parquet(ROWS))
    try:
        assert pairs(f"memory://{folder}{pattern}") == PAIRS * 2
        with pytest.raises(InputError, match="missing"):
            read(f"memory://{folder}/missing.jsonl")
    finally:
        files.rm(folder, recursive=True)


def test_options_can_be_sent_to_another_process():
    options = ReadOptions(text_fields=("a", "b"), delimiter="tab")
    assert pickle.loads(pickle.dumps(options)) == options


def test_only_a_file_of_rejects_is_excluded_from_a_folder(tmp_path):
    save(tmp_path / "a.jsonl", jsonl(ROWS))
    save(tmp_path / "b.jsonl", "not JSON")
    with RejectsFile(tmp_path / "rejects.jsonl") as rejects:
        read(tmp_path / "b.jsonl", rejects)
    sources = find_sources(tmp_path, exclude=[tmp_path / "a.jsonl", tmp_path / "rejects.jsonl"])
    assert [source.name for source in sources] == ["a.jsonl", "b.jsonl"]
