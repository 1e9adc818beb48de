"""What the kinds of WARC records and HTTP responses mean."""

import gzip
import io
import random
import sys
import zlib

import brotli
import pytest
from warcio.archiveiterator import ArchiveIterator

from neardup_db import Index, add_files, dedupe
from neardup_db.errors import InputError
from neardup_db.sources import Reader, find_sources
from tests.sources.support import pairs, read, rewrite, save
from tools.stress.containers import pdf_of

zstd = pytest.importorskip("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
TEXT = random.Random(0).randbytes(3000).hex(" ", 3).encode()
URL = "http://site.test/"


def record(kind, block=b"", url=URL, date="2020-01-01T00:00:00Z", **more):
    headers = {"Type": kind, "Target_URI": url, "Date": date, **more}
    lines = "".join(f"WARC-{k.replace('_', '-')}: {v}\r\n" for k, v in headers.items())
    return f"WARC/1.1\r\n{lines}Content-Length: {len(block)}\r\n\r\n".encode() + block + b"\r\n\r\n"


def http(body=TEXT, *headers, status="200 OK", media="text/plain"):
    return (
        "\r\n".join([f"HTTP/1.1 {status}", f"Content-Type: {media}", *headers, "", ""]).encode()
        + body
    )


def chunked(data, trailer=b""):
    return b"5;a=b\r\n%s\r\n%x\r\n%s\r\n0\r\n%s\r\n" % (data[:5], len(data) - 5, data[5:], trailer)


def kinds(path):
    with path.open("rb") as file:
        return [each.rec_type for each in ArchiveIterator(file)]


HEAD = record("request", b"HEAD / HTTP/1.1\r\n\r\n")


@pytest.mark.parametrize(
    "later",
    [
        record("response", http(b"", "Content-Length: 900")),
        record("response", http(b"")),
        HEAD + record("response", http(b"", "Content-Length: 0")),
        record("response", http(b"", "Content-Length: 0")) + HEAD,
        record("response", http(b"", "Content-Length: 0", status="204 No Content")),
        record("response", http(TEXT[:50], "Content-Range: bytes 0-49/900", status="206 Partial")),
        record("response", http(TEXT[:50]), Segment_Number=1),
    ],
    ids=range(7),
)
def test_a_capture_that_is_not_the_page_is_skipped_and_kept(tmp_path, later):
    path = save(tmp_path / "a.warc", record("response", http()) + later)
    reader = Reader(find_sources(path))
    assert [row.content for row in reader] == [TEXT.decode()] and reader.skipped_records == 1
    assert rewrite(path, lambda number: False) == later


@pytest.mark.parametrize(
    ("body", "charset"),
    [
        (b"", ""),
        (b"\xef\xbb\xbf", ""),
        (b"\xff\xfe", ""),
        (b"\xff\xfe", "utf-16"),
        (b"\xef\xbb\xbf", "koi8-r"),
    ],
)
def test_an_empty_page_and_a_lone_byte_order_mark_are_empty(tmp_path, body, charset):
    block = http(body, f"Content-Length: {len(body)}", media=f"text/plain; charset={charset}")
    assert pairs(save(tmp_path / "a.warc", record("response", block))) == [(URL, "")]


@pytest.mark.parametrize(
    "block",
    [
        http(brotli.compress(gzip.compress(TEXT)), "Content-Encoding: gzip, br"),
        http(
            gzip.compress(zlib.compress(TEXT)),
            "Content-Encoding: deflate",
            "content-encoding: GZIP",
        ),
        http(chunked(gzip.compress(TEXT)), "Transfer-Encoding: gzip, chunked"),
        http(chunked(TEXT, b"Expires: never\r\n"), "Transfer-Encoding: chunked"),
        http(TEXT, "Content-Encoding: utf-8"),
        b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + http(),
    ],
    ids=range(6),
)
def test_stacked_encodings_trailers_and_interim_responses(tmp_path, block):
    assert pairs(save(tmp_path / "a.warc", record("response", block))) == [(URL, TEXT.decode())]


@pytest.mark.parametrize("coding", ["compress", "gzip", "br", "gzip, br"])
def test_what_cannot_be_decoded_is_rejected(tmp_path, coding):
    block = http(random.Random(1).randbytes(900), f"Content-Encoding: {coding}")
    with pytest.raises(InputError, match="damaged"):
        read(save(tmp_path / "a.warc", record("response", block)))


@pytest.mark.parametrize(
    ("coding", "pack"),
    [("gzip", gzip.compress), ("deflate", zlib.compress), ("br", brotli.compress)],
)
def test_a_body_that_the_crawler_cut_gives_its_start(tmp_path, coding, pack):
    block = http(
        chunked(pack(TEXT))[:2000], f"Content-Encoding: {coding}", "Transfer-Encoding: chunked"
    )
    (row,) = read(save(tmp_path / "a.warc", record("response", block, Truncated="length")))
    assert len(row.content) > 1000 and TEXT.decode().startswith(row.content)


@pytest.mark.parametrize(
    "date",
    ["2016", "2016-01", "2016-01-01", "2016-01-01T01:00+01:00", "2016-01-01T00:00:00.000000001Z"],
)
def test_dates_of_every_precision(tmp_path, date):
    assert (
        read(save(tmp_path / "a.warc", record("response", http(), date=date)))[0].seen == 1451606400
    )


@pytest.mark.parametrize("pack", [bytes, zstd.compress])
def test_zstd_with_a_dictionary(tmp_path, pack):
    records = [record("response", http(TEXT[n : n + 200]), f"{URL}{n}") for n in range(100)]
    words = zstd.train_dict(records, 2000)
    frame = pack(words.dict_content)
    data = b"\x5d\x2a\x4d\x18" + len(frame).to_bytes(4, "little") + frame
    data += b"".join(zstd.compress(each, zstd_dict=words) for each in records)
    path = save(tmp_path / "a.warc.zst", data)
    assert len(read(path)) == 100
    written = rewrite(path, lambda number: number > 1)
    assert zstd.decompress(written) == b"".join(records[1:])
    assert zstd.get_frame_info(written).decompressed_size == len(records[1])


def test_segments_are_one_document_and_are_dropped_together(tmp_path):
    block, other = http(), record("response", http(b"other"), URL + "b")
    more = {"Segment_Origin_ID": "<urn:a>"}
    data = record("response", block[:20], Record_ID="<urn:a>", Segment_Number=1) + other
    data += record("continuation", block[20:99], Segment_Number=2, **more)
    data += record(
        "continuation", block[99:], Segment_Number=3, Segment_Total_Length=len(block), **more
    )
    path = save(tmp_path / "a.warc", data)
    assert pairs(path) == [(URL, TEXT.decode()), (URL + "b", "other")]
    assert rewrite(path, lambda number: True) == data
    assert rewrite(path, lambda number: number == 2) == other


@pytest.mark.parametrize("job", [add_files, lambda index, path: dedupe(index, path, f"{path}-out")])
def test_a_revisit_refreshes_its_page(tmp_path, job):
    revisits = [record("revisit", date=date) for date in ("2024-01", "2022-01")]
    revisits += [record("revisit", url=URL + "unknown")]
    with Index(tmp_path / "index") as index:
        job(index, save(tmp_path / "a.warc", record("response", http())))
        job(index, save(tmp_path / "b.warc", b"".join(revisits)))
        assert (len(index), index.get(URL).seen.year) == (1, 2024)


@pytest.mark.parametrize(
    "pointer",
    [
        {"Refers_To": "<urn:b>"},
        {"Refers_To_Target_URI": URL + "b", "Refers_To_Date": "2020-01-01T00:00:00Z"},
        {"Payload_Digest": "sha1:X"},
    ],
)
def test_no_revisit_is_left_pointing_at_a_dropped_record(tmp_path, pointer):
    same = {"Payload_Digest": "sha1:X"}
    pages = [record("response", http(), URL + n, Record_ID=f"<urn:{n}>", **same) for n in "ab"]
    revisits = record("revisit", url=URL + "b", **pointer)
    revisits += record("revisit", url=URL + "a", Refers_To="<urn:a>")
    save(tmp_path / "d/1.warc", b"".join(pages) + revisits)
    save(tmp_path / "d/2.warc", revisits)
    first, second = dedupe(tmp_path / "index", tmp_path / "d", tmp_path / "out").outputs
    assert (kinds(first), kinds(second)) == (["response", "revisit"], ["revisit"])


def test_pdf_captures_are_read_or_else_skipped_and_kept(tmp_path, monkeypatch):
    bodies = [b"%PDF-1.4 cut", pdf_of("printed words")]
    data = b"".join(record("response", http(body, media="application/pdf")) for body in bodies)
    path = save(tmp_path / "a.warc", data + record("response", http(b"plain")))
    assert [(row.number, row.content) for row in read(path)] == [(2, "printed words"), (3, "plain")]
    monkeypatch.setitem(sys.modules, "pypdfium2", None)
    reader = Reader(find_sources(path))
    assert [row.number for row in reader] == [3] and reader.skipped_records == 2
    assert "'pdf' extra" in reader.notices[0].message
    assert rewrite(path, lambda number: number != 3) == data


@pytest.mark.parametrize("seed", range(5))
def test_warcio_counts_the_same_records(tmp_path, seed):
    rng, records = random.Random(seed), []
    for n in range(200):
        kind = rng.choice(["response"] * 3 + ["metadata", "revisit"])
        status, media = rng.choice(["200 OK", "404 No"]), rng.choice(["text/plain", "image/png"])
        body = TEXT[: rng.randrange(1, 99)] + rng.choice([b"", b"\r\n\r\nWARC/1.1\r\n"])
        records.append(record(kind, http(body, status=status, media=media), f"{URL}{n}"))
    data = b"".join(map(gzip.compress if seed % 2 else bytes, records))
    theirs, captures = [], 0
    for each in ArchiveIterator(io.BytesIO(data)):
        captures += each.rec_type in ("response", "revisit")
        if each.rec_type == "response" and each.http_headers.get_statuscode() == "200":
            url, media = each.rec_headers["WARC-Target-URI"], each.http_headers["Content-Type"]
            theirs += [(url, each.content_stream().read().decode())] * (media == "text/plain")
    reader = Reader(find_sources(save(tmp_path / "a.warc", data)))
    assert [(row.id, row.content) for row in reader] == theirs
    assert reader.rows + reader.skipped_records == captures
