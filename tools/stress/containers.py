"""Writers of containers for tests and stress runs. Each streams texts to a path, one a document."""

import io
import mailbox
import tarfile
import textwrap
import zipfile
from collections.abc import Callable, Iterable
from email.message import EmailMessage
from pathlib import Path


def pdf_of(*pages: str) -> bytes:
    """A small PDF with a page for each text, in ASCII."""
    kids = b" ".join(b"%d 0 R" % (4 + 2 * at) for at in range(len(pages)))
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Kids[%s]/Count %d>>" % (kids, len(pages)),
        b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
    ]
    for text in pages:
        lines = (b"<%s> '" % line.encode().hex().encode() for line in textwrap.wrap(text, 90))
        content = b"BT /F 9 Tf 11 TL 30 820 Td %s ET" % b" ".join(lines)
        objects += [
            b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 595 842]/Resources<</Font<</F 3 0 R>>>>"
            b"/Contents %d 0 R>>" % (len(objects) + 2),
            b"<</Length %d>>stream\n%s\nendstream" % (len(content), content),
        ]
    data, table = b"%PDF-1.4\n", b"0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(data)
        data += b"%d 0 obj\n%s\nendobj\n" % (number, body)
    size = len(objects) + 1
    trailer = b"trailer<</Size %d/Root 1 0 R>>\nstartxref\n%d\n%%%%EOF\n" % (size, len(data))
    return data + b"xref\n0 %d\n" % size + table + trailer


def _warc(path: Path, texts: Iterable[str]) -> None:
    from warcio.warcwriter import WARCWriter

    with path.open("wb") as file:
        writer = WARCWriter(file, gzip=True)
        for at, data in enumerate(map(str.encode, texts)):
            url, body = f"http://site.test/{at}", io.BytesIO(data)
            record = writer.create_warc_record(url, "resource", body, len(data), "text/plain")
            writer.write_record(record)


def _zip(path: Path, texts: Iterable[str]) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for at, text in enumerate(texts):
            archive.writestr(f"{at}.txt", text)


def _tar(path: Path, texts: Iterable[str]) -> None:
    with tarfile.open(path, "w:gz", compresslevel=1) as archive:
        for at, data in enumerate(map(str.encode, texts)):
            info = tarfile.TarInfo(f"{at}.txt")
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))


def _mbox(path: Path, texts: Iterable[str]) -> None:
    box = mailbox.mbox(path)
    for text in texts:
        message = EmailMessage()
        message.set_content(text)
        box.add(message)
    box.close()


def _pdfs(path: Path, texts: Iterable[str]) -> None:
    path.mkdir()
    for at, text in enumerate(texts):
        (path / f"{at:07}.pdf").write_bytes(pdf_of(text))


WRITERS: dict[str, Callable[[Path, Iterable[str]], None]] = {
    "a.warc.gz": _warc,
    "a.zip": _zip,
    "a.tar.gz": _tar,
    "a.mbox": _mbox,
    "pdfs": _pdfs,
}
