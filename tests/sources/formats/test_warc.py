import gzip
import io
import zlib

import brotli
import pytest
from warcio.archiveiterator import ArchiveIterator
from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

from neardup_db.errors import InputError
from neardup_db.sources import Reader, find_sources
from tests.sources.support import read, rewrite, save

PAGE = "<p>Привет, мир</p>".encode("koi8-r")
HTML = {"Content-Type": "text/html; charset=KOI8-R"}


def archive(captures, compress=False, date="2026-03-01T00:00:00Z"):
    out = io.BytesIO()
    writer = WARCWriter(out, gzip=compress)
    writer.write_record(writer.create_warcinfo_record("a.warc", {"software": "test"}))
    for number, (status, headers, body) in enumerate(captures):
        kind = "response" if status else "conversion"
        record = writer.create_warc_record(
            f"http://site.test/{number}",
            kind,
            io.BytesIO(body),
            len(body),
            warc_content_type="" if status else "text/plain",
            warc_headers_dict={"WARC-Date": date},
            http_headers=status and StatusAndHeaders(status, list(headers.items()), "HTTP/1.1"),
        )
        writer.write_record(record)
    return out.getvalue()


CRAWL = [
    ("200 OK", HTML, PAGE),
    ("404 Not Found", HTML, PAGE),
    ("200 OK", {"Content-Type": "image/png"}, b"\x89PNG\0"),
    (None, {}, "extracted téxt".encode()),
    ("200 OK", {"Content-Type": "text/plain; charset=cp1251"}, "Текст".encode("cp1251")),
]


@pytest.mark.parametrize("name", ["a.warc", "a.warc.gz", "a.warc.wet.gz", "unnamed"])
def test_pages_and_texts_are_rows(tmp_path, name):
    reader = Reader(find_sources(save(tmp_path / name, archive(CRAWL, name.endswith("gz")))))
    page, extracted, text = reader
    assert (page.id, page.seen) == ("http://site.test/0", 1772323200)
    assert page.content.text() == "Привет, мир"
    assert (extracted.content, text.content, text.number) == ("extracted téxt", "Текст", 3)
    assert reader.skipped_records == 2


@pytest.mark.parametrize(
    ("headers", "body"),
    [
        ({"Content-Encoding": "gzip"}, gzip.compress(PAGE, mtime=0)),
        ({"Content-Encoding": "gzip"}, PAGE),
        ({"Content-Encoding": "deflate"}, zlib.compress(PAGE)),
        ({"Content-Encoding": "deflate"}, zlib.compress(PAGE, wbits=-15)),
        ({"Content-Encoding": "br"}, brotli.compress(PAGE)),
        ({"Transfer-Encoding": "chunked"}, b"%x\r\n%s\r\n0\r\n\r\n" % (len(PAGE), PAGE)),
        ({"Transfer-Encoding": "chunked"}, PAGE),
    ],
)
def test_http_encodings(tmp_path, headers, body):
    path = save(tmp_path / "a.warc", archive([("200 OK", HTML | headers, body)]))
    assert read(path)[0].content.markup == PAGE


def test_headers_as_fields(tmp_path):
    path = save(tmp_path / "a.warc", archive(CRAWL))
    row = read(path, id_field="WARC-Record-ID", meta_fields=("url",))[0]
    assert row.id.startswith("<urn:uuid:") and row.meta == {"url": "http://site.test/0"}
    with pytest.raises(InputError, match=r"no field 'link'.*WARC-Target-URI"):
        read(path, id_field="link")


@pytest.mark.parametrize("compress", [False, True])
def test_a_rewritten_archive_lacks_only_the_dropped_record(tmp_path, compress):
    data = archive(CRAWL, compress)
    path = save(tmp_path / "a.warc", data)
    unpack = gzip.decompress if compress else bytes
    assert unpack(rewrite(path, lambda number: True)) == unpack(data)
    records = ArchiveIterator(
        io.BytesIO(rewrite(path, lambda number: number != 2)), check_digests="raise"
    )
    urls = [record.rec_headers.get_header("WARC-Target-URI") for record in records]
    assert urls == [None, *(f"http://site.test/{number}" for number in (0, 1, 2, 4))]


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("cut", [20, 200])
def test_a_truncated_archive(tmp_path, compress, cut):
    path = save(tmp_path / "a.warc", archive(CRAWL, compress)[:-cut])
    with pytest.raises(InputError, match=r"a\.warc: .*WARC record .*truncated"):
        read(path)
    rejects = []
    assert (len(read(path, rejects.append)), len(rejects)) == (2, 1)


def test_a_damaged_page_spoils_no_other(tmp_path):
    cut = ("200 OK", HTML | {"Content-Encoding": "gzip"}, gzip.compress(PAGE)[:-12])
    rejects = []
    assert len(read(save(tmp_path / "a.warc", archive([cut, *CRAWL])), rejects.append)) == 3
    assert "row 1: the gzip data is truncated" in str(rejects[0].error())
