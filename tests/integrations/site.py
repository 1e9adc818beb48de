"""A small web site on loopback, with its articles mirrored in another template."""

import contextlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.texts import edited, text

ARTICLES = 6


def article(section, number, words):
    links = "".join(f'<a href="/{section}/{n}">{section} story {n}</a> ' for n in range(ARTICLES))
    return (
        f"<html><head><title>Story {number}</title></head><body><nav>{links}</nav>"
        f"<article><p>{words}</p></article><footer>{text(section, 200)}</footer></body></html>"
    )


class Site:
    """`pages` may be changed between crawls. A path in `gates` is served once its event is set."""

    def __init__(self):
        self.pages, self.gates, self.requested = {}, {}, []
        for n in range(ARTICLES):
            self.pages[f"/news/{n}"] = article("news", n, text(n, 300))
            self.pages[f"/mirror/{n}"] = article("mirror", n, edited(text(n, 300)))
        self.url = None


@contextlib.contextmanager
def serving():
    site = Site()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            site.requested.append(self.path)
            if gate := site.gates.get(self.path):
                gate.wait(60)
            body = site.pages.get(self.path, "").encode()
            self.send_response(200 if body else 404)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        site.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield site
        finally:
            for gate in site.gates.values():
                gate.set()
            server.shutdown()
