"""A web server and a gate in front of the S3 server, both on loopback, that misbehave on request."""

import contextlib
import http.client
import http.server
import re
import threading
from urllib.parse import urlsplit

from tests.clusters import LOOPBACK

CONDITIONAL = threading.Lock()


class Quiet(http.server.BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            with contextlib.suppress(OSError):
                self.wfile.write(body)


@contextlib.contextmanager
def serving(handler, **state):
    with http.server.ThreadingHTTPServer((LOOPBACK, 0), handler) as server:
        vars(server).update(state, url=f"http://{LOOPBACK}:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


class Web(Quiet):
    """Serves `server.files` in `server.manner`."""

    def do_GET(self):
        server, body = self.server, self.server.files.get(urlsplit(self.path).path)
        server.requests += 1
        if body is None or isinstance(server.manner, int):
            return self.answer(404 if body is None else server.manner)
        if server.manner == "flaky" and server.requests % 7 == 0:
            return self.answer(503)
        if server.manner in ("no ranges", "no length"):
            return self.answer(200, body, {"Content-Length": None} if server.manner == "no length" else {})
        span = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        body = body[int(span[1]) : int(span[2]) + 1] if span else body
        sent = body[: len(body) // 2 + 1] if server.manner == "cut" else body
        self.answer(206 if span else 200, sent, {"Content-Length": len(body)})

    do_HEAD = do_GET


class Gate(Quiet):
    """Passes requests on to `server.behind`, unless ``server.refuse(request)`` gives a status and S3's code."""

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if refusal := self.server.refuse(self):
            return self.answer(refusal[0], f"<Error><Code>{refusal[1]}</Code><Message>no</Message></Error>".encode())
        # S3 checks a condition and writes in one step, and the mock in two.
        turn = CONDITIONAL if "If-None-Match" in self.headers else contextlib.nullcontext()
        with turn, contextlib.closing(http.client.HTTPConnection(urlsplit(self.server.behind).netloc)) as connection:
            connection.request(self.command, self.path, body, {k: v for k, v in self.headers.items() if k != "Expect"})
            reply = connection.getresponse()
            headers = {k: v for k, v in reply.getheaders() if k not in ("Server", "Date", "Transfer-Encoding")}
            self.answer(reply.status, reply.read(), headers)

    protocol_version = "HTTP/1.1"
    do_HEAD = do_PUT = do_POST = do_DELETE = do_GET
