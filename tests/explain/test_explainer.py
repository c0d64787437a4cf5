import asyncio
import time

import pytest

from loadtest.broker import free_port
from tests.explain.endpoint import KEY, Endpoint, completion, error, marks_vermin
from tests.helpers import HATE, until
from tidegate.errors import TidegateError
from tidegate.events import MAX_SPANS
from tidegate.explain import explainer
from tidegate.explain.chat import MAX_REPLY_BYTES, Chat
from tidegate.explain.explainer import Explainer, Explanation
from tidegate.settings import Settings

MARKED = Explanation("explained", ((15, 21),))


@pytest.fixture
def endpoint(monkeypatch, caplog):
    monkeypatch.setattr(explainer, "_FIRST_WAIT_S", 0.002)
    with Endpoint() as server:
        yield server
    logged = " ".join(record.getMessage() for record in caplog.get_records("call"))
    assert KEY not in logged and "vermin" not in logged


async def _explain(url, texts, **settings):
    chosen = Settings.load(None, **{"explain_url": url, "explain_model": "marker", "explain_key": KEY} | settings)
    async with asyncio.timeout(30), Chat(chosen) as chat:
        return await asyncio.gather(*map(Explainer(chat, chosen.explain_concurrency).explain, texts))


def explain(url, text=HATE, **settings):
    return asyncio.run(_explain(url, [text], **settings))[0]


def _at_first(times, behave):
    faults = [behave] * times
    return lambda text: (faults.pop() if faults else marks_vermin)(text)


@pytest.mark.parametrize("ending", ["", "/", "/chat/completions"])
def test_a_request_has_the_key_a_limit_and_the_post_in_lower_case(endpoint, tmp_path, ending):
    (tmp_path / "key").write_text(f"{KEY}\r\n")
    assert explain(f"{endpoint.url}{ending}?v=1", explain_key=None, explain_key_file=tmp_path / "key") == MARKED
    ((path, headers, body),) = endpoint.requests
    assert (path, headers["Authorization"]) == ("/v1/chat/completions?v=1", f"Bearer {KEY}")
    assert (body["model"], body["temperature"], endpoint.texts) == ("marker", 0, [HATE.lower()])
    assert len(HATE) < body["max_tokens"] < 200


def test_a_reasoning_model_gets_only_what_it_accepts(endpoint):
    assert explain(endpoint.url, explain_reasoning=True, explain_key=None) == MARKED
    ((_, headers, body),) = endpoint.requests
    assert body.keys() == {"model", "messages", "max_completion_tokens"} and "Authorization" not in headers


@pytest.mark.parametrize("reply", [None, "I cannot help with that.", HATE + " " * MAX_REPLY_BYTES], ids=[*"nco"])
def test_no_text_another_text_or_too_much_is_dropped(endpoint, reply):
    endpoint.behave = lambda _: completion(reply)
    assert explain(endpoint.url) == Explanation("dropped")


def test_a_text_that_capitals_cannot_mark_is_not_sent(endpoint):
    assert explain(endpoint.url, "🐀🐀 1488") == Explanation("caseless")
    assert endpoint.requests == []


def test_spans_are_bounded(endpoint):
    assert len(explain(endpoint.url, "vermin and " * 100).spans) == MAX_SPANS


@pytest.mark.parametrize("fault", [error(429), error(500), error(503), lambda _: (200, {"Content-Length": 99}, "{")])
def test_an_outage_is_waited_out_and_blamed_on_no_post(endpoint, fault):
    endpoint.behave = _at_first(8, fault)
    assert explain(endpoint.url) == MARKED


def test_one_refusal_in_passing_fails_no_post(endpoint):
    endpoint.behave = _at_first(1, error(401))
    assert explain(endpoint.url) == MARKED


def test_an_endpoint_that_can_answer_only_a_greeting_is_blamed_on_no_post(endpoint):
    faltering = _at_first(8, error(504))
    endpoint.behave = lambda text: (faltering if len(text) > 20 else marks_vermin)(text)
    assert explain(endpoint.url) == MARKED


def test_an_endpoint_that_is_not_yet_listening_is_waited_for(endpoint, caplog):
    async def start_late(port):
        asking = asyncio.create_task(_explain(f"http://127.0.0.1:{port}/v1", [HATE]))
        await asyncio.to_thread(until, lambda: caplog.text.count("Cannot reach") > 4, "it has tried five times", 20)
        with Endpoint(port):
            return await asking

    assert asyncio.run(start_late(free_port())) == [MARKED]


def test_retry_after_is_obeyed(endpoint):
    endpoint.behave, start = _at_first(1, error(429, **{"Retry-After": 1})), time.monotonic()
    assert explain(endpoint.url) == MARKED
    assert time.monotonic() - start >= 1


@pytest.mark.parametrize(("status", "tries"), [(400, 2), (403, 2), (500, 3), (None, 3)])
def test_a_post_that_alone_is_refused_or_slow_fails_and_holds_up_no_other(endpoint, status, tries):
    fault = error(status) if status else endpoint.hang
    endpoint.behave = lambda text: (fault if "poison" in text else marks_vermin)(text)
    asking = _explain(endpoint.url, ["poison vermin", HATE], explain_timeout_s=1, explain_concurrency=1)
    assert asyncio.run(asking) == [Explanation("failed"), MARKED]
    assert endpoint.texts.count("poison vermin") == tries


@pytest.mark.parametrize(
    ("fault", "advice"),
    [
        (error(400), "400.*--explain-model"),
        (error(401), "401.*--explain-key-file"),
        (error(404), "404.*--explain-url"),
        (lambda text: (200, {}, f"<p>{text}"), "no chat completion"),
        (lambda _: (200, {}, '{"choices": []}'), "no chat completion"),
    ],
)
def test_an_endpoint_that_refuses_every_text_is_an_error_that_quotes_nothing(endpoint, fault, advice):
    endpoint.behave = fault
    with pytest.raises(TidegateError, match=advice) as raised:
        explain(endpoint.url)
    assert KEY not in str(raised.value) and "vermin" not in str(raised.value)


def test_tls_to_a_plain_port_is_an_error(endpoint):
    with pytest.raises(TidegateError, match="No TLS"):
        explain(endpoint.url.replace("http", "https"))


def test_text_follows_no_redirect_and_takes_no_proxy(endpoint, monkeypatch):
    with Endpoint() as other:
        monkeypatch.setenv("http_proxy", other.url.removesuffix("/v1"))
        endpoint.behave = error(307, Location=f"{other.url}/chat/completions")
        with pytest.raises(TidegateError, match="Redirects are not followed"):
            explain(endpoint.url)
        assert other.requests == []


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"explain_url": None}, "Set --explain-url"),
        ({"explain_model": None}, "--explain-model"),
        ({"explain_url": "127.0.0.1/v1"}, "explain_url.*URL"),
        ({"explain_url": f"http://me:{KEY}@127.0.0.1/v1"}, "no login"),
        ({"explain_key": f"{KEY}\nmore"}, "one word"),
        ({"explain_key_file": __file__}, "not both"),
    ],
)
def test_a_bad_setting_is_named_and_sends_nothing(endpoint, settings, message):
    with pytest.raises(TidegateError, match=message) as raised:
        explain(endpoint.url, **settings)
    assert KEY not in str(raised.value) and endpoint.requests == []
