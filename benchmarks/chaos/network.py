"""A proxy on loopback before the S3 server, which throttles and cuts a share of the requests."""

import http.client
import random
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

THROTTLED, UNSENT, UNANSWERED, HALVED = FAULTS = (
    "requests throttled",
    "requests cut before they arrived",
    "writes that arrived, with their answers cut",
    "downloads cut half way",
)
_SLOW_DOWN = b"<Error><Code>SlowDown</Code><Message>Please reduce your request rate.</Message></Error>"
_OF_ONE_CONNECTION = {"connection", "content-length", "expect", "transfer-encoding"}


class Network(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, s3_port, seed=0):
        super().__init__(("127.0.0.1", 0), _Request)
        self.url, self.s3_port = f"http://127.0.0.1:{self.server_port}", s3_port
        self.share = 0  # of the requests that meet a fault
        self.planned = []  # faults for the next requests that they fit
        self.injected, self.requests = Counter(), 0
        self.unconditional, self.denied = [], []  # the writes that could replace an object; what S3 refused
        self.downloads = []
        self.intercept = lambda request: None  # may change a request's headers, or give a status and a code for it
        self._random, self._lock = random.Random(seed), threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A client that was killed is no news."""

    def strikes(self, fault):
        with self._lock:
            if fault in self.planned:
                self.planned.remove(fault)
            elif self._random.random() >= self.share / len(FAULTS):
                return False
            self.injected[fault] += 1
            return True


class _Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def relay(self):
        network, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        network.requests += 1
        if self.command == "PUT" and "?" not in self.path and "If-None-Match" not in self.headers:
            network.unconditional.append(self.path)
        if refusal := network.intercept(self):
            return self._answer(refusal[0], [], f"<Error><Code>{refusal[1]}</Code></Error>".encode())
        if network.strikes(THROTTLED):
            return self._answer(503, [], _SLOW_DOWN)
        if network.strikes(UNSENT):
            return self._cut()
        s3 = http.client.HTTPConnection("127.0.0.1", network.s3_port)
        try:
            s3.request(self.command, self.path, body or None, {k: v for k, v in self.headers.items() if k != "Expect"})
            answer = s3.getresponse()
            data = answer.read()
        except (OSError, http.client.HTTPException):
            return self._cut()
        finally:
            s3.close()
        if answer.status == 403:
            network.denied.append(f"{self.command} {self.path}")
        is_write = self.command == "PUT" or (self.command == "POST" and "uploadId" in self.path)
        if answer.status < 300 and is_write and network.strikes(UNANSWERED):
            return self._cut()
        is_download = answer.status < 300 and self.command == "GET" and "?" not in self.path and len(data) > 1
        network.downloads += [self.path] * is_download
        return self._answer(answer.status, answer.getheaders(), data, is_download and network.strikes(HALVED))

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    def _answer(self, status, headers, data, halved=False):
        self.send_response_only(status)
        for name, value in headers:
            if name.lower() not in _OF_ONE_CONNECTION:
                self.send_header(name, value)
        is_head = self.command == "HEAD"
        self.send_header("Content-Length", dict(headers).get("Content-Length", 0) if is_head else len(data))
        self.end_headers()
        self.wfile.write(b"" if is_head else data[: len(data) // 2] if halved else data)
        self.close_connection = halved

    def _cut(self):
        self.close_connection = True
