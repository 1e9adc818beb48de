"""Planted passages are found as they were written, and a file of them is read however saved."""

import json
import random

import pytest

from neardup_db.errors import InputError, SettingsError
from neardup_db.jobs.boilerplate import Passage, boilerplate, job, read_passages
from neardup_db.signing import features, jaccard
from neardup_db.signing.html import Html
from tests.texts import edited, text

LICENCE = (
    "/* Copyright the Café Straße authors.\n * You may copy this ﬁle, but keep this notice. */"
)
FOOTER = "All rights are reserved, and nothing here is advice of any kind."
CHINESE = "本站所有文章均为原创，未经许可不得转载，违者必究。"


def test_passages_come_as_written_and_the_most_common_first():
    texts = [f"{LICENCE}\n{text(n, 30)}" + f"\n{FOOTER}" * (n % 4 == 0) for n in range(100)]
    assert boilerplate(iter(texts)) == [Passage(LICENCE, 100), Passage(FOOTER, 25)]
    assert boilerplate(texts, min_share=0.5) == [Passage(LICENCE, 100)]
    assert boilerplate(texts, ignore=[LICENCE]) == [Passage(FOOTER, 25)]
    assert boilerplate(texts + texts[:1] * 7)[0] == Passage(LICENCE, 107)


def test_a_script_without_spaces():
    rng = random.Random(0)
    own = ["".join(chr(rng.randrange(0x4E00, 0x9000)) for _ in range(40)) for _ in range(20)]
    assert boilerplate(each[:20] + CHINESE + each[20:] for each in own) == [Passage(CHINESE, 20)]


def test_pages_and_bytes():
    pages = [Html(f"<p>{text(n, 60)}</p><p>{FOOTER}</p>") for n in range(5)]
    assert boilerplate([*pages, f"{text(9)} {FOOTER}".encode()]) == [Passage(FOOTER, 6)]


def test_ignoring_what_is_found_leaves_each_document_its_own():
    header, menus = text(1000, 200), [text(1001 + n, 40) for n in range(3)]
    texts = [f"{header} {menus[n % 3]} {text(n, 10)}" for n in range(60)]
    passages = boilerplate(texts)
    assert [each.documents for each in passages] == [60, 20, 20, 20]
    assert jaccard(texts[0], texts[3]) > 0.9
    assert [len(features(each, ignore=passages)) for each in texts] == [10] * 60


def test_a_passage_is_whole_though_some_documents_change_it():
    prompt = text(1000, 100)
    texts = [f"{edited(prompt, n % 2, n)} {text(n, 20)}" for n in range(1, 60)]
    assert [each.text for each in boilerplate(texts)] == [prompt]


def test_the_fixed_parts_of_a_form():
    parts = [text(1000 + n, 30) for n in range(10)]
    texts = [f" w{n} ".join(parts) for n in range(40)]
    assert {each.text for each in boilerplate(texts)} == set(parts)


def test_copies_of_a_popular_article_are_no_boilerplate():
    article, others = text(1000, 300), [text(n) for n in range(50)]
    for copies in (
        [article] * 50,
        [edited(article, 8, n) for n in range(50)],
        [f"Shared by reader {n}. {article}" for n in range(50)],
    ):
        assert boilerplate(others + copies) == []
        assert boilerplate(f"{each}\n{FOOTER}" for each in others + copies) == [
            Passage(FOOTER, 100)
        ]


def test_common_phrases_and_tiny_samples_give_nothing():
    assert boilerplate(f"{text(n)} at the end of the day {text(-n)}" for n in range(99)) == []
    assert boilerplate([]) == boilerplate(["", "a", "..."]) == boilerplate([FOOTER] * 2) == []


def test_a_sample_stands_for_all_of_a_long_stream(monkeypatch):
    monkeypatch.setattr(job, "MAX_DOCUMENTS", 100)
    monkeypatch.setattr(job, "END_CHARACTERS", 200)
    texts = (text(n, 60) + f" {FOOTER}" * (n >= 500) for n in range(1000))
    (passage,) = boilerplate(texts)
    assert passage.text == FOOTER
    assert 35 < passage.documents < 65


def test_bad_arguments():
    with pytest.raises(InputError, match="not one str"):
        boilerplate(FOOTER)
    with pytest.raises(InputError, match=r"Text 2: .* not tuple"):
        boilerplate(["a", ("id", "b")])
    with pytest.raises(SettingsError, match="min_share"):
        boilerplate([], min_share=5)


TEXTS = ['Café, "as is"', "Second one"]
ROWS = [{"text": each, "documents": 3} for each in TEXTS]
FILES = {
    "jsonl": "\n\n".join(map(json.dumps, ROWS)),
    "commented": '# Checked\n// {"text": "Left out"}\n' + "\n".join(map(json.dumps, ROWS)),
    "indented": "".join(json.dumps(row, indent=2, sort_keys=True) for row in ROWS),
    "list": json.dumps(ROWS, ensure_ascii=False),
    "csv": 'text,documents\n"Café, ""as is""",3\n,\ntext,documents\nSecond one\n',
    "spreadsheet": 'sep=;\n"Documents";"Text"\n3;"Café, ""as is"""\n3;Second one\n',
    "tsv": 'text\tdocuments\n"Café, ""as is"""\t3\nSecond one\t1.2E+03\n',
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_files_as_people_save_them(tmp_path, encoding):
    path = tmp_path / "ignore.txt"
    for content in FILES.values():
        path.write_text(content, encoding, newline="\r\n")
        assert read_passages(path) == TEXTS, content
    for content in (LICENCE.replace("ﬁ", "fi"), "{ braces }\n\ntext, and more"):
        path.write_text(content + "\n", encoding, newline="\r\n")
        assert read_passages(path) == [content]
    path.write_text("")
    assert read_passages(path) == []


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", b'{"text": "a"}\n{"text": "b', "line 2: this is not JSON"),
        ("a.jsonl", b'{"text": "a"}\n{"txet": "b"}', 'line 2: a row needs a string under "text"'),
        ("a.txt", b"text,documents\na,3\nHello, world,3", "line 3: .* needs double quotes"),
        ("a.csv", b'text,documents\n"open,3\nb,3', "line 3: unexpected end"),
        ("a.csv", b"passage\na", "no column is named text"),
        ("a.png", b"\x89PNG\0\1", "this is not text"),
    ],
)
def test_a_bad_file_is_refused_by_name_and_line(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}: {message}"):
        read_passages(tmp_path / name)
