"""URLs give what local paths give, from servers on loopback."""

import gzip
import zipfile

import fsspec
import pytest

from neardup_db.errors import InputError
from neardup_db.sources import find_sources
from tests.remote import ftp, s3, web  # noqa: F401
from tests.sources.support import PAIRS, ROWS, jsonl, pairs, parquet, read, rewrite, save

# ruff: noqa: F811
TREE = [
    "a1.jsonl",
    "a[1].jsonl",
    "run1/x.jsonl",
    "run[1]/y.jsonl",
    "sub/.hidden",
    "sub/deep/z.jsonl",
]
PATTERNS = [
    *("", "*", "a[1].jsonl", "a[0-9].jsonl", "run[1]", "run[1]/*.jsonl", "run?", "s*", "sub/"),
    *("**/*.jsonl", "**", "*/*"),
]


def row_of(name):
    return jsonl([{"id": name, "text": "some text"}]).encode()


def assert_same_as_local(tmp_path, url_of):
    for name in TREE:
        save(tmp_path / "local" / name, row_of(name))
    for pattern in PATTERNS:
        here, there = read(f"{tmp_path}/local/{pattern}"), read(url_of(pattern))
        assert [(r.id, r.source.name) for r in there] == [(r.id, r.source.name) for r in here]
    assert [row.id for row in read(url_of("a[1].jsonl"))] == ["a[1].jsonl"]
    assert [row.id for row in read(url_of("s*"))] == ["sub/deep/z.jsonl"]
    with pytest.raises(InputError, match=r"missing\.jsonl.*No such file"):
        read(url_of("missing.jsonl"))


def test_s3_with_folder_markers(tmp_path, s3):
    for name in TREE:
        s3.put(f"data/{name}", row_of(name))
    for marker in ("data/", "data/sub/", "data/empty/"):
        s3.put(marker, b"")
    assert_same_as_local(tmp_path, lambda pattern: f"{s3.url}/data/{pattern}")
    s3.put("data/new.parquet", parquet(ROWS))
    assert pairs(f"{s3.url}/data/n*") == PAIRS


def test_ftp(tmp_path, ftp):
    for name in TREE:
        save(tmp_path / "ftp/data" / name, row_of(name))
    assert_same_as_local(tmp_path, lambda pattern: f"{ftp}/data/{pattern}")
    save(tmp_path / "ftp/a.parquet", parquet(ROWS))
    assert pairs(f"{ftp}/*.parquet") == PAIRS


def test_memory_and_file_urls(tmp_path):
    files = fsspec.filesystem("memory")
    files.pipe({f"/{tmp_path.name}/{name}": row_of(name) for name in TREE})
    assert_same_as_local(tmp_path, lambda pattern: f"memory://{tmp_path.name}/{pattern}")
    files.rm(f"/{tmp_path.name}", recursive=True)
    assert_same_as_local(tmp_path, lambda pattern: f"file://{tmp_path}/local/{pattern}")


@pytest.mark.parametrize("folder", ["", "data/"])
def test_chained_urls(tmp_path, web, folder):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name in TREE:
            archive.writestr(folder + name, row_of(name))
    assert_same_as_local(tmp_path, lambda pattern: f"zip://{folder}{pattern}::{tmp_path}/a.zip")
    web.files["/a.zip"] = (tmp_path / "a.zip").read_bytes()
    assert len(read(f"zip://{folder}*.jsonl::{web.url}/a.zip")) == 2


@pytest.mark.parametrize(("ranges", "lengths"), [(True, True), (False, True), (False, False)])
def test_http_with_or_without_ranges_and_lengths(web, ranges, lengths):
    web.ranges, web.lengths = ranges, lengths
    # Past the first block that fsspec fetches.
    long = (jsonl(ROWS[:1]) + (" " * 10**6 + "\n") * 7 + jsonl(ROWS[1:])).encode()
    web.files = {"/a.jsonl": long, "/a.parquet": parquet(ROWS), "/empty.jsonl": b""}
    assert pairs(f"{web.url}/a.jsonl?key=1") == pairs(f"{web.url}/a.parquet") == PAIRS
    assert pairs(f"{web.url}/empty.jsonl") == []


@pytest.mark.parametrize(
    ("name", "layers"), [("a.jsonl.gz", 1), ("a.jsonl.gz", 2), ("a.jsonl", 1), ("a.txt.gz", 1)]
)
def test_an_output_is_what_its_name_says_under_a_content_encoding(web, name, layers):
    data = plain = jsonl(ROWS).encode()
    for _ in range(layers):
        data = gzip.compress(data)
    web.files[f"/{name}"], web.headers = data, {"Content-Encoding": "gzip"}
    written = rewrite(f"{web.url}/{name}", lambda number: True)
    assert (gzip.decompress(written) if name.endswith(".gz") else written) == plain


@pytest.mark.parametrize("name", ["a.jsonl", "a.txt", "a.parquet"])
def test_a_failing_server_stops_the_run_even_with_rejects(web, name):
    web.files[f"/{name}"] = parquet(ROWS) if "parquet" in name else jsonl(ROWS).encode()
    for web.failures in ({"GET": 503, "HEAD": 503}, {"GET": 503}):
        with pytest.raises(InputError, match=f"{name}: the server answered 503"):
            read(f"{web.url}/{name}", [].append)
    web.failures, web.cut = {}, 70
    for web.ranges in (True, False):
        with pytest.raises(InputError, match=f"cannot read .*{name}"):
            read(f"{web.url}/{name}", [].append)


def test_other_failures_are_input_errors(tmp_path, web, s3):
    for url, message in {
        f"{web.url}/gone.jsonl": "404",
        f"{s3.url}-other/a.jsonl": "No such file",
        f"zip://*::{save(tmp_path / 'a.zip', 'plain')}": "not a zip",
    }.items():
        with pytest.raises(InputError, match=message):
            find_sources(url)
