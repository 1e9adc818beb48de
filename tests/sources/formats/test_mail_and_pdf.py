"""Mail and PDF files give their text, however it is wrapped."""

import mailbox
import sys
from email.message import EmailMessage

import pytest

from neardup_db import Index, add_files, dedupe
from neardup_db.errors import InputError, MissingExtraError
from neardup_db.sources import Reader, find_sources
from tests.sources.support import read, rewrite, save
from tools.stress.containers import pdf_of

TEXT = "Chère Zoë, the ferry leaves at noon\nFrom the old pier, as it did last summer\n"


def message(text=TEXT, **content):
    mail = EmailMessage()
    mail["Subject"], mail["Message-ID"] = "Déjà vu, " + "and again " * 9 + "today", "<1@site.test>"
    mail.set_content(text, **content)
    return mail


@pytest.mark.parametrize("charset", ["utf-8", "latin-1", "utf-16"])
@pytest.mark.parametrize("cte", ["base64", "quoted-printable"])
def test_a_message_in_each_encoding(tmp_path, cte, charset):
    mail = message(cte=cte) if charset == "utf-8" else message(cte=cte, charset="latin-1")
    if charset == "utf-16":
        mail.set_content(TEXT.encode(charset), "text", "plain", params={"charset": charset})
    path = save(tmp_path / "a.eml", bytes(mail))
    (row,) = read(path, meta_fields=("subject", "cc"))
    assert (row.id, row.content, row.meta) == (str(path), TEXT, {"subject": mail["Subject"]})
    assert read(path, id_field="message_id")[0].id == "<1@site.test>"
    with pytest.raises(InputError, match="no field 'subjet'"):
        read(path, text_fields=("subjet",))


def test_html_and_alternatives_match_the_plain_copy(tmp_path):
    page = f"<html><style>p {{}}</style><p>{TEXT}"
    both, pointer = message(), message("See the HTML.")
    for mail in (both, pointer):
        mail.add_alternative(page, subtype="html")
    for at, mail in enumerate([message(page, subtype="html"), both, pointer]):
        save(tmp_path / f"d/{at}.eml", bytes(mail))
    with Index(tmp_path / "index") as index:
        add_files(index, tmp_path / "d")
        assert [match.similarity for match in index.query(TEXT)] == [1, 1, 1]


def test_one_note_with_different_attachments_is_no_duplicate(tmp_path):
    for at, data in enumerate([b"\0first", b"\0second", b"\0first"]):
        mail = message(" ".join(f"w{n}" for n in range(2000)))
        mail.add_attachment(data, "application", "octet-stream", filename="invoice")
        save(tmp_path / f"d/{at}.eml", bytes(mail))
    summary = dedupe(tmp_path / "index", tmp_path / "d", tmp_path / "out")
    assert [path.name for path in summary.outputs] == ["0.eml", "1.eml"]


@pytest.mark.parametrize("name", ["a.mbox", "Inbox"])
@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
def test_a_mailbox_has_the_messages_that_its_library_wrote(tmp_path, name, end):
    box, texts = mailbox.mbox(path := tmp_path / name), [f"{n} {TEXT}" for n in range(5)]
    for text in texts:
        box.add(message(text, cte="8bit"))
    box.close()
    save(path, path.read_bytes().replace(b"\n", end))
    rows = read(path)
    assert [row.content.split() for row in rows] == [text.split() for text in texts]
    assert rows[1].id == f"{path}:2"
    assert rewrite(path, lambda number: True) == path.read_bytes()
    written = rewrite(path, lambda number: number != 2)
    assert len(mailbox.mbox(save(path, written.replace(end, b"\n")))) == 4


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize(("name", "start"), [("a.eml", ""), ("a.mbox", "From - \n")])
def test_mail_that_an_editor_saved_with_a_byte_order_mark(tmp_path, name, start, encoding):
    path = save(tmp_path / name, f"{start}Subject: Hi\n\nCafé".encode(encoding))
    assert read(path)[0].content == "Café"
    assert rewrite(path, lambda number: True) == path.read_bytes()


def test_an_unescaped_from_starts_no_message_and_other_text_is_no_mailbox(tmp_path):
    one = b"From a@site.test Thu Jan  1 00:00:00 2026\nTo: b\n\nHi\n\nFrom 9:30 in 2026 on\n\n"
    assert len(read(save(tmp_path / "a.mbox", one * 2))) == 2
    assert len(read(save(tmp_path / "a.patch", one * 2))) == 1
    with pytest.raises(InputError, match="not an mbox"):
        read(save(tmp_path / "a.mbox", "plain text"))


def test_deeply_nested_mail_is_a_bad_row(tmp_path):
    with pytest.raises(InputError, match="nested"):
        read(save(tmp_path / "a.eml", "Content-Type: message/rfc822\n\n" * 3000))


def test_a_pdf_gives_the_text_of_all_its_pages(tmp_path):
    path = save(tmp_path / "paper", pdf_of("first page", "second page"))
    assert read(path)[0].content.split() == ["first", "page", "second", "page"]
    assert rewrite(path, lambda number: True) == path.read_bytes()


@pytest.mark.parametrize(
    ("data", "reason"),
    [(pdf_of(""), "scan"), (pdf_of("A cover", "", ""), "scan"), (b"%PDF-1.4 cut", "damaged")],
    ids=range(3),
)
def test_a_pdf_without_text_is_skipped_in_a_folder_and_refused_alone(tmp_path, data, reason):
    save(tmp_path / "a.txt", "words")
    with pytest.raises(InputError, match=reason):
        read(save(tmp_path / "b.pdf", data))
    reader = Reader(find_sources(tmp_path))
    assert len(list(reader)) == 1 and reason in reader.notices[0].message


def test_a_folder_with_a_pdf_needs_no_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pypdfium2", None)
    save(tmp_path / "d/a.txt", "words")
    with pytest.raises(MissingExtraError, match="'pdf' extra"):
        read(save(tmp_path / "d/b.pdf", pdf_of("words")))
    summary = dedupe(tmp_path / "index", tmp_path / "d", tmp_path / "out")
    assert (summary.kept, summary.skipped_files) == (1, 1)
