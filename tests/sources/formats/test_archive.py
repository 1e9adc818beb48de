"""zip and tar files give what the same files give in a folder."""

import gzip
import io
import random
import sys
import tarfile
import zipfile

import pytest

from neardup_db import dedupe
from neardup_db.errors import InputError, NearDupError
from neardup_db.sources import Reader, ReadOptions, find_sources
from neardup_db.sources.formats import containers
from tests.sources.support import (
    COMPRESSORS,
    ROWS,
    jsonl,
    pairs,
    parquet,
    read,
    rewrite,
    save,
    table,
)
from tools.stress.containers import WRITERS, pdf_of

NAMES = ["a.zip", "a.tar", "a.tar.gz", "a.tgz", "a.tar.xz", "a.tar.zst"]
FILES = {
    "a.txt": b"a plain text",
    "b/c.jsonl.gz": gzip.compress(jsonl(ROWS).encode(), mtime=0),
    "b/d.parquet": parquet([{"text": "one"}, {"text": "two"}]),
    "b/é.csv": table(ROWS).encode(),
    "c.png": b"\x89PNG" + bytes(50),
    "d.pdf": pdf_of("a printed text"),
}


def pack(name, files):
    out = io.BytesIO()
    if name.endswith(".zip"):
        with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
            for member, data in files.items():
                archive.writestr(member, data)
        return out.getvalue()
    with tarfile.open(fileobj=out, mode="w") as archive:
        for member, data in files.items():
            info = tarfile.TarInfo(member)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    suffix = "." + name.rpartition(".")[2].replace("tgz", "gz")
    return COMPRESSORS.get(suffix, bytes)(out.getvalue())


def unpack(data):
    if data.startswith(b"PK"):
        archive = zipfile.ZipFile(io.BytesIO(data))
        return {name: archive.read(name) for name in archive.namelist()}
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        return {info.name: archive.extractfile(info).read() for info in archive}


@pytest.fixture(autouse=True)
def in_tmp(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("options", [{}, {"include": "*.csv"}, {"exclude": "b"}])
@pytest.mark.parametrize("name", NAMES)
def test_an_archive_is_read_as_a_folder(tmp_path, name, options):
    files = FILES | {".hidden": b"unseen"}
    save(tmp_path / name, pack(name, files | {"__MACOSX/a.txt": b"unseen"}))
    for member, data in files.items():
        save(tmp_path / "dir" / member, data)
    options = ReadOptions(**options)
    packed, loose = (Reader(find_sources(each, options), options) for each in (name, "dir"))
    rows = list(packed)
    assert [(row.id.replace(name, "dir"), row.content) for row in rows] == [
        (row.id, row.content) for row in loose
    ]
    assert [row.number for row in rows] == list(range(1, len(rows) + 1))
    assert packed.skipped_files == loose.skipped_files
    assert [row.id for row in list(packed.items(2))[:-1]] == [row.id for row in rows[2:]]


@pytest.mark.parametrize("name", NAMES[:-1])
def test_an_archive_is_written_in_its_own_form(tmp_path, name):
    before = pairs(path := save(tmp_path / name, pack(name, FILES)))
    written = rewrite(path, lambda number: number % 2 == 0)
    assert written == rewrite(path, lambda number: number % 2 == 0)
    assert list(unpack(written)) == list(FILES)[1:]
    assert name == "a.tar" or written[:2] == path.read_bytes()[:2]
    assert [text for _, text in pairs(save(path, written))] == [text for _, text in before[1::2]]


@pytest.mark.parametrize("name", WRITERS)
def test_dedupe_writes_each_container_without_its_copies(tmp_path, name):
    texts = [random.Random(n % 7).randbytes(60).hex(" ", 3) for n in range(10)]
    WRITERS[name](tmp_path / name, texts)
    summary = dedupe("index", name, "out")
    assert (summary.kept, summary.dropped) == (7, 3)
    assert [row.content.split() for row in read("out")] == [text.split() for text in texts[:7]]


@pytest.mark.parametrize("name", ["a.zip", "a.tar", "a.tgz"])
def test_an_archive_from_a_pipe(monkeypatch, name):
    pipe = io.BytesIO(pack(name, FILES))
    pipe.seekable = lambda: False
    monkeypatch.setattr(sys, "stdin", type("Stdin", (), {"buffer": pipe}))
    assert len(read("-")) == 10


def test_nesting_is_bounded(tmp_path):
    data = pack("a.zip", {"x.txt": b"deepest"})
    for depth in range(1, 4):
        name = f"{depth}.zip" if depth % 2 else "2.tar"
        data = pack(f"{depth + 1}.zip" if depth % 2 == 0 or depth == 3 else "2.tar", {name: data})
        if depth == 2:
            assert pairs(save(tmp_path / "3.zip", data))[0][1] == "deepest"
            assert unpack(rewrite("3.zip", lambda number: True)).keys() == {"2.tar"}
    with pytest.raises(InputError, match="nested more than 3"):
        read(save(tmp_path / "4.zip", data))


@pytest.mark.parametrize("inner", ["b.zip", "b.tgz", "b.jsonl.gz"])
def test_a_bomb_is_refused(tmp_path, monkeypatch, inner):
    monkeypatch.setattr(containers, "FREE_BYTES", 0)
    blank = b" " * (8 << 20)
    data = gzip.compress(blank) if "json" in inner else pack(inner, {"c.txt": blank})
    with pytest.raises(InputError, match="over 1,000 times its size"):
        read(save(tmp_path / "a.zip", pack("a.zip", {inner: data})))


def test_a_huge_tar_header_is_not_loaded(tmp_path):
    with pytest.raises(InputError, match="header is larger"):
        read(save(tmp_path / "a.tgz", pack("a.tgz", {"n" * (5 << 20): b""})))


@pytest.mark.parametrize("name", ["a.zip", "a.tar", "a.tgz"])
def test_damage_loses_no_row_unseen(tmp_path, name):
    files = {f"{n}.jsonl": jsonl(ROWS).encode() for n in range(3)}
    whole, rng = pack(name, files), random.Random(name)
    cuts = [whole[:size] for size in range(0, min(len(whole), 3100), 512 if "tar" in name else 37)]
    for _ in range(40):
        cuts.append(data := bytearray(whole))
        data[rng.randrange(min(len(whole), 3000))] ^= 16
    for data in cuts[1:]:
        path, rejects = save(tmp_path / name, bytes(data)), []
        try:
            rows = list(reader := Reader(find_sources(path), on_reject=rejects.append))
        except NearDupError:
            continue
        assert len(rows) == 9 or rejects or reader.notices
        bad = {reject.number for reject in rejects}
        if written := rewrite(path, lambda number: number not in bad, None in bad):  # noqa: B023
            assert [row.content for row in read(save(path, written))] == [r.content for r in rows]


def test_a_bad_row_names_its_member_and_line(tmp_path):
    save(tmp_path / "a.zip", pack("a.zip", {"a.txt": b"x", "b.jsonl": jsonl(ROWS) + "{"}))
    with pytest.raises(InputError, match=r"a\.zip/b\.jsonl, line 4: invalid JSON"):
        read("a.zip")


def test_an_archive_of_other_things_does_not_stop_a_folder(tmp_path):
    save(tmp_path / "d/a.txt", "words")
    save(tmp_path / "d/b.tar.xz", pack("b.tar.xz", {"prices.csv": b"x,y\n1,2\n"}))
    save(tmp_path / "d/c.zip", b"PK\x03\x04 cut short")
    locked = bytearray(pack("d.zip", {"secret.txt": b"words"}))
    locked[locked.index(b"PK\1\2") + 8] |= 1
    save(tmp_path / "d/d.zip", bytes(locked))
    save(tmp_path / "d/e.docx", pack("e.zip", {"word/document.xml": b"<w/>"}))
    reader = Reader(find_sources("d"))
    assert [row.id for row in reader] == ["d/a.txt"]
    assert {"d/b.tar.xz", "d/c.zip", "d/d.zip", "d/e.docx"} < {
        each.source for each in reader.notices
    }
    with pytest.raises(InputError, match="no field 'text'"):
        read("d/b.tar.xz")


def test_a_project_in_an_archive_and_a_format_for_the_members(tmp_path):
    files = {"r/a.py": b"one\ntwo", "r/package.json": b'{"name": "x"}'}
    assert pairs(save(tmp_path / "a.tgz", pack("a.tgz", files)))[0][1:] == ("one\ntwo",)
    assert unpack(rewrite("a.tgz", lambda number: True)) == files
    assert len(read("a.tgz", format="lines", include="*.py")) == 2
    assert read("a.tgz", content="bytes")[0].content == (tmp_path / "a.tgz").read_bytes()
