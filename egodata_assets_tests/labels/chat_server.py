"""A server on loopback that speaks OpenAI's chat API, and answers as a test tells it to."""

import base64
import io
import json
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import numpy as np
from PIL import Image


def completion(content, **more):
    return (
        200,
        {},
        json.dumps({"model": "/srv/private/tiny.gguf", "choices": [{"message": {"content": content}}]} | more),
    )


def step(text, confidence=0.7):
    return completion(json.dumps({"step": text, "confidence": confidence}))


@dataclass
class Chat:
    """`replies` are given in turn, and the last one from then on. Each is (status, headers, body), or a function."""

    replies: list
    url: str = ""
    requests: list = field(default_factory=list)
    headers: list = field(default_factory=list)

    def pictures(self):
        parts = (part for request in self.requests for part in request["messages"][0]["content"])
        urls = (part["image_url"]["url"] for part in parts if part["type"] == "image_url")
        return [np.asarray(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))) for url in urls]


@contextmanager
def chat_server(*replies):
    chat = Chat(list(replies))

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            chat.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            chat.headers.append(dict(self.headers) | {"path": self.path})
            reply = chat.replies.pop(0) if chat.replies[1:] else chat.replies[0]
            status, headers, body = reply() if callable(reply) else reply
            with suppress(OSError):  # the client has given up
                self.send_response(status)
                for name, value in (headers | {"Content-Length": len(body.encode())}).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        chat.url = f"http://127.0.0.1:{server.server_port}/v1"
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield chat
        finally:
            server.shutdown()
