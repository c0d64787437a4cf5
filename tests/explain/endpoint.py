"""A chat endpoint on loopback that misbehaves to order, as no real one will."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "key-that-must-stay-secret"


def completion(content):
    return 200, {}, json.dumps({"choices": [{"message": {"role": "assistant", "content": content}}]})


def marks_vermin(text):
    return completion(text.replace("vermin", "VERMIN"))


def error(status, **headers):
    """Like some real ones, it quotes the key and the post."""
    return lambda text: (status, headers, json.dumps({"error": {"message": f"{KEY} {text}"}}))


class Endpoint(ThreadingHTTPServer):
    """`behave` takes the post, and gives a status, headers and a body."""

    def __init__(self, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.flags = ["--explain-url", self.url, "--explain-model", "marker"]
        self.behave = marks_vermin
        self.requests = []
        self.ended = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *_):
        self.ended.set()
        self.shutdown()
        self.server_close()

    @property
    def texts(self):
        return [body["messages"][-1]["content"] for _, _, body in self.requests]

    def hang(self, text):
        self.ended.wait()
        return marks_vermin(text)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.path, self.headers, request))
        status, headers, body = self.server.behave(request["messages"][-1]["content"])
        with suppress(OSError):
            self.send_response(status)
            for name, value in ({"Content-Length": len(body.encode())} | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body.encode())

    def log_message(self, *_):
        pass
