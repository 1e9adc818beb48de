"""Filters, links, side files, hints, and how a run accounts for its files."""

import gzip
import json
import os
import subprocess
import sys

import pytest

from neardup_db import Index, add_files, dedupe
from neardup_db.errors import InputError
from neardup_db.sources import Reader, ReadOptions, Source, find_sources
from tests.sources.support import PAIRS, ROWS, jsonl, pairs, parquet, read, save

PNG = b"\x89PNG\r\n" + bytes(100)


@pytest.fixture(autouse=True)
def in_tmp(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def tree(tmp_path, files):
    for name, data in files.items():
        save(tmp_path / "d" / name, data)


def outcome(pattern="d", **options):
    """The ids, and the names of the skipped files."""
    options = ReadOptions(**options)
    reader = Reader(find_sources(pattern, options), options)
    ids = [row.id for row in reader]
    return ids, [each.source.removeprefix("d/") for each in reader.notices if each.skipped]


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        ({"include": "*.py"}, "a.py src/b.py src/test/c.py"),
        ({"include": ["*.md", "src/*.py"]}, "src/b.py test/e.md"),
        ({"include": "src/**/*.py"}, "src/b.py src/test/c.py"),
        ({"include": "d/src"}, "src/b.py src/test/c.py"),
        ({"exclude": "test"}, "a.py src/b.py"),
        ({"exclude": "*/test/*"}, "a.py src/b.py"),
        ({"exclude": "src/**"}, "a.py test/e.md"),
        ({"exclude": "d"}, "a.py src/b.py src/test/c.py test/e.md"),
        ({"include": "*.py", "exclude": "test/"}, "a.py src/b.py"),
    ],
)
@pytest.mark.parametrize("pattern", ["d", "d/**/*"])
def test_include_and_exclude(tmp_path, pattern, options, wanted):
    tree(tmp_path, dict.fromkeys(["a.py", "src/b.py", "src/test/c.py", "test/e.md"], "words"))
    assert outcome(pattern, **options) == ([f"d/{name}" for name in wanted.split()], [])


def test_filters_spare_named_files_and_must_leave_something(tmp_path):
    tree(tmp_path, {"a.txt": "words"})
    assert outcome("d/a.txt", exclude="*.txt")[0] == ["d/a.txt"]
    with pytest.raises(InputError, match="no file is left"):
        outcome(include="*.md")


@pytest.mark.parametrize("pattern", ["d", "d/**", "d/**/*", "d/**/*.txt", "d/*/**/*.txt", "d/*/*"])
def test_links_in_circles_give_each_file_once(tmp_path, pattern):
    tree(tmp_path, {"m/x.txt": "one", "n/y.txt": "two"})
    links = {"m/up": "..", "m/up2": "../..", "m/n": "../n", "n/m": "../m", "a": "n", "me": "me"}
    for link, target in links.items():
        (tmp_path / "d" / link).symlink_to(target)
    assert outcome(pattern)[0] == ["d/m/x.txt", "d/n/y.txt"]


def test_a_glob_follows_a_link_to_another_place(tmp_path):
    tree(tmp_path, {"a.txt": "one", "../far/b.txt": "two"})
    (tmp_path / "d/link").symlink_to("../far")
    assert outcome("d/**/*.txt")[0] == ["d/a.txt", "d/link/b.txt"]


def test_a_link_to_itself_is_a_clear_error(tmp_path):
    (tmp_path / "me").symlink_to("me")
    with pytest.raises(InputError, match="me: Too many levels"):
        find_sources("me", exclude=["me"])


def test_partitions_come_from_folders():
    source = Source("d/day=1%2F2/n=__HIVE_DEFAULT_PARTITION__/=/a=b.parquet", "a=b.parquet")
    assert source.partitions == {"day": "1/2", "n": None}


CARD = "---\nlicense: mit\n---\nAbout it."


@pytest.mark.parametrize(
    ("data", "side_files"),
    [
        ("data/a.parquet", {"LICENSE": "Free", "README.md": CARD, "make.py": "pass"}),
        ("data/a.parquet", {"README.md": "About it", "dataset_infos.json": "{}"}),
        ("data/train-00000-of-00001.parquet", {"README.md": "About it"}),
        ("a=b/part-0.parquet", {"_SUCCESS": "", "_delta_log/0.json": "{}", "_metadata": "PAR1"}),
        (
            "a.parquet",
            {"cache-0123456789abcdef.arrow": "", "dataset_info.json": "{}", "state.json": "{}"},
        ),
    ],
)
def test_the_side_files_of_a_dataset_are_named_and_are_no_rows(tmp_path, data, side_files):
    tree(tmp_path, {data: parquet(ROWS), **side_files})
    assert outcome() == (["a", "b", "c"], list(side_files))
    assert len(outcome(content="bytes")[0]) == 1 + len(side_files)


def test_a_readme_among_notes_is_a_document(tmp_path):
    tree(
        tmp_path, {"README.md": CARD, "a.md": "words", "t/README.md": "x", "t/r.jsonl": jsonl(ROWS)}
    )
    assert outcome("d/*.md") == (["d/README.md", "d/a.md"], [])
    assert outcome("d/t") == (["d/t/README.md", "a", "b", "c"], [])


def test_a_project_keeps_its_tables_and_skips_its_settings(tmp_path):
    side_files = {"c/t.csv": "x,y\n1,2\n", "package.json": '{"name": "x"}', "t.json": "{// no\n}"}
    tree(tmp_path, {"a.py": "pass", "rows.json": json.dumps(ROWS), **side_files})
    assert outcome() == (["d/a.py", "a", "b", "c"], list(side_files))


def test_a_misspelt_field_is_an_error_even_in_a_project(tmp_path):
    tree(tmp_path, {"a.py": "pass", "package.json": '{"name": "x"}', "rows.json": json.dumps(ROWS)})
    assert outcome(text_fields=("lang",))[1] == ["package.json"]
    with pytest.raises(InputError, match=r"rows\.json.*no field 'lnag'"):
        outcome(text_fields=("lnag",))


def test_a_stray_table_among_many_documents_is_skipped(tmp_path):
    tree(tmp_path, {f"{n}.txt": "words" for n in range(11)} | {"labels.json": '{"0.txt": 1}'})
    assert outcome()[1] == ["labels.json"]


@pytest.mark.parametrize("other", ["b.jsonl", "b.json"])
def test_data_that_lacks_the_field_is_still_an_error(tmp_path, other):
    tree(tmp_path, {"a.jsonl": jsonl(ROWS), other: '{"body": "x"}\n{"body": "y"}'})
    with pytest.raises(InputError, match="no field 'text'"):
        outcome()


def test_datasets_loads_what_dedupe_writes(tmp_path):
    script = """if True:
        import datasets, neardup_db, pathlib
        texts = ["one two three four five", "one two three four five", "quite another text here"]
        rows = datasets.Dataset.from_dict({"text": texts})
        datasets.DatasetDict(train=rows, test=rows.select([0])).save_to_disk("saved")
        datasets.load_from_disk("saved")["train"].map(lambda row: row)
        neardup_db.dedupe("1.ndb", "saved", "saved-out")
        assert datasets.load_from_disk("saved-out").num_rows == {"test": 1, "train": 1}
        rows.to_parquet("repo/data/train-00000-of-00001.parquet")
        pathlib.Path("repo/README.md").write_text(
            "---\\ndataset_info:\\n  features:\\n  - name: text\\n    dtype: string\\n  splits:\\n"
            "  - name: train\\n    num_bytes: 9\\n    num_examples: 3\\n  dataset_size: 9\\n"
            "---\\nHi")
        neardup_db.dedupe("2.ndb", "repo", "repo-out")
        assert datasets.load_dataset("repo-out").num_rows == {"train": 2}
        assert pathlib.Path("repo-out/README.md").read_text().endswith("string\\n---\\nHi")
    """
    offline = {"HF_HOME": "hf", "HF_HUB_OFFLINE": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", script], check=True, env=os.environ | offline)


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        (jsonl(ROWS), "jsonl"),
        (("word " * 30 + "\n") * 3, "lines"),
        ("a short title\n" * 300, "lines"),
        (("word " * 30 + "\n\n") * 3, None),
        (("word " * 14 + "\n") * 30, None),
    ],
    ids=range(5),
)
def test_a_text_file_that_looks_like_rows_gets_a_hint(tmp_path, text, hint):
    path = save(tmp_path / "corpus.txt", text)
    summary = add_files("index", path)
    assert summary.rows == 1
    assert [each.message.split()[-1] for each in summary.notices] == ([hint] if hint else [])
    assert not add_files("index", path, options=ReadOptions(format="text")).notices


def test_the_advice_for_an_arc_file_works(tmp_path):
    from warcio.cli import main

    about, page = b"1 0 Test\nURL IP-address Archive-date Content-type Archive-length\n", b"<p>Hi"
    page = b"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n" + page
    records = [(b"filedesc://a.arc", about), (b"http://site.test/", page)]
    line = b"%s 0.0.0.0 20140216050221 text/plain %d\n%s\n"
    data = b"".join(gzip.compress(line % (url, len(body), body)) for url, body in records)
    with pytest.raises(InputError, match="warcio recompress"):
        read(save(tmp_path / "a.arc.gz", data))
    main(["recompress", "a.arc.gz", "a.warc.gz"])
    assert [row.id for row in read("a.warc.gz")] == ["http://site.test/"]


@pytest.mark.parametrize(
    "run", [lambda: read("d"), lambda: add_files("i", "d"), lambda: dedupe("i", "d", "out")]
)
def test_skipping_every_file_fails_but_an_empty_input_does_not(tmp_path, run):
    tree(tmp_path, {"a.png": PNG, "b.png": PNG})
    with pytest.raises(InputError, match=r"only 2 binary files: d/a\.png, d/b\.png"):
        run()
    tree(tmp_path, {"empty.jsonl": ""})
    run()


def test_a_summary_names_each_skipped_file(tmp_path):
    tree(tmp_path, {"a.png": PNG, "b.jsonl": jsonl(ROWS), "_SUCCESS": ""})
    with Index("index") as index:
        summary = add_files(index, "d")
    assert (summary.rows, summary.skipped_files) == (3, 2)
    assert [(each.source, each.message.split()[-1]) for each in summary.notices] == [
        ("d/_SUCCESS", "dataset"),
        ("d/a.png", "file"),
    ]
    assert pairs("d/b.jsonl") == PAIRS
