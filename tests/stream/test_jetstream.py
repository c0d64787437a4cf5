"""The bridge, against a loopback server that drops connections and redelivers."""

import json
import signal
import subprocess
import threading
from contextlib import contextmanager
from urllib.parse import parse_qs, urlsplit

import pytest
from websockets.sync.server import serve

from loadtest.broker import free_port
from tests.helpers import KIND, TIDEGATE, until
from tests.stream.checker import Sent
from tidegate.stream.embedded import embedded_broker

POSTS = "app.bsky.feed.post"


def _event(number, flat):
    """Three events share each cursor in the first format. Every fourth is a like."""
    commit = {
        "operation": "create",
        "collection": POSTS if number % 4 else "app.bsky.feed.like",
        "rkey": str(number),
    }
    commit |= {"rev": "r", "record": {"text": KIND}}
    if flat:
        return 1000 + number, {
            "$type": "message",
            "payload": commit | {"did": "did:plc:a", "seq": 1000 + number},
        }
    cursor = 1_800_000_000_000_000 + number // 3
    return cursor, {"did": "did:plc:a", "time_us": cursor, "kind": "commit", "commit": commit}


class Jetstream:
    def __init__(self, flat, chance):
        self.flat, self.chance = flat, chance
        self.available = 0
        self.queries = []
        self.refuse_cursors = False

    def check(self, connection, request):
        return connection.respond(400, "too old") if self.refuse_cursors and "cursor" in request.path else None

    def talk(self, socket):
        self.queries.append(query := parse_qs(urlsplit(socket.request.path).query))
        events = [_event(number, self.flat) for number in range(self.available)]
        after = sum(cursor <= int(query.get("cursor", [0])[0]) for cursor, _ in events)
        for _, event in events[max(0, after - self.chance.randint(0, 10)) : after + self.chance.randint(40, 90)]:
            socket.send(json.dumps(event))
        if self.chance.random() < 0.5:
            socket.close_socket()

    @contextmanager
    def running(self):
        with serve(self.talk, "127.0.0.1", 0, process_request=self.check) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            path = "xrpc/network.bsky.jetstream.subscribeEvents" if self.flat else "subscribe"
            yield f"ws://127.0.0.1:{server.socket.getsockname()[1]}/{path}"


@pytest.fixture
def stream(streams):
    with embedded_broker() as address:
        yield streams(address, embedded=True)


@pytest.mark.parametrize("flat", [False, True], ids=["first format", "2026 format"])
def test_each_post_is_published_once_across_drops_redeliveries_and_a_kill(stream, chance, flat):
    server = Jetstream(flat, chance)
    with server.running() as url:
        for server.available, end in ((200, signal.SIGKILL), (400, signal.SIGTERM)):
            with subprocess.Popen([*TIDEGATE, "feed", *stream.flags, "--jetstream", url]) as bridge:
                try:
                    enough = 60 if end == signal.SIGKILL else 300
                    until(lambda enough=enough: len(stream.messages("")) >= enough, "the posts are published")
                finally:
                    bridge.send_signal(end)
        assert bridge.returncode == 0
        keys = sorted(message.key().decode() for message in stream.messages(""))
        assert keys == sorted(f"at://did:plc:a/{POSTS}/{number}" for number in range(400) if number % 4)
        assert [query for query in server.queries if "cursor" not in query] == [
            {"collections" if flat else "wantedCollections": [POSTS]}
        ]

        server.refuse_cursors = True
        refused = stream.command("feed", "--jetstream", url)
        assert refused.returncode == 1 and "refused the cursor" in refused.stderr


@pytest.mark.parametrize(("scheme", "message"), [("ws", "Cannot read Jetstream"), ("http", "needs a ws://")])
def test_a_wrong_address_is_a_clear_error(stream, scheme, message):
    done = stream.command("feed", "--jetstream", f"{scheme}://127.0.0.1:{free_port()}/subscribe")
    assert done.returncode == 1 and message in done.stderr


def test_a_change_of_format_goes_on_from_the_present(stream, chance):
    stream.send([Sent(b"%d" % number, json.dumps(_event(1, flat=False)[1]).encode(), "label") for number in range(20)])
    server = Jetstream(True, chance)
    server.available = 40
    with server.running() as url, subprocess.Popen([*TIDEGATE, "feed", *stream.flags, "--jetstream", url]) as bridge:
        try:
            until(lambda: len(stream.messages("")) >= 50, "the posts are published")
        finally:
            bridge.terminate()
    assert "cursor" not in server.queries[0]
