"""The text of PDF files, through PDFium."""

import threading
from contextlib import closing

from neardup_db.errors import LimitError, MissingExtraError
from neardup_db.extras import require
from neardup_db.sources.fields import as_content
from neardup_db.sources.formats.text import OneDocument
from neardup_db.sources.model import MAX_ROW_BYTES, NoDocumentsError, ReadOptions, Source
from neardup_db.sources.streams import Stream

# PDFium allows one call at a time, even for different documents.
_lock = threading.Lock()
# What PDFium puts for a hyphen at the end of a line.
_LINE_BREAK_HYPHENS = dict.fromkeys((0x02, 0xFFFE))


def pdf_text(data: bytes) -> str:
    """Raises NoDocumentsError if there is none, so that scans are never taken for empty texts."""
    pdfium = require("pypdfium2", "pdf", "A PDF file")
    pages, size = [], 0
    try:
        with _lock, closing(pdfium.PdfDocument(data)) as document:
            for page in document:
                with closing(page):
                    pages.append(page.get_textpage().get_text_range())
                if (size := size + len(pages[-1])) > MAX_ROW_BYTES:
                    raise NoDocumentsError(f"a PDF with over {MAX_ROW_BYTES >> 20} MiB of text")
    except pdfium.PdfiumError as error:
        state = "needs a password" if "password" in str(error) else "is damaged"
        raise NoDocumentsError(f"a PDF that {state}") from None
    # A scan with a typed cover or a stamp would match every other with the same one.
    if 2 * sum(not page.strip() for page in pages) > len(pages):
        raise NoDocumentsError("a PDF with no text on most pages, such as a scan")
    return "\n".join(pages).translate(_LINE_BREAK_HYPHENS)


class Pdf(OneDocument):
    """A PDF file, which is one document."""

    extension = ".pdf"

    def __init__(self, source: Source, options: ReadOptions, stream: Stream) -> None:
        super().__init__(source, options, None)
        self._stream = stream

    def content(self) -> object:
        try:
            text = pdf_text(self._stream.read_all("the PDF"))
        except (LimitError, MissingExtraError) as error:
            if not self.source.listed:
                raise
            raise NoDocumentsError(str(error)) from None
        return as_content(text, "text" if self.options.content == "html" else self.options.content)
