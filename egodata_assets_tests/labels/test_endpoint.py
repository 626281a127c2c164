"""Asking a model at an endpoint: where frames may go, what is tried again, and which answers pass."""

import json
from threading import Event

import numpy as np
import pytest

from egodata_assets.core.errors import UsageError
from egodata_assets.labels.steps import endpoint
from egodata_assets.labels.steps.endpoint import TRIES, Endpoint, chat_url, is_on_this_machine
from egodata_assets.labels.steps.naming import CannotAskError, NoAnswerError, Question
from egodata_assets_tests.labels.chat_server import chat_server, completion, step

KEY = "sk-test-0123456789"


def ask(chat, terms=(), **options):
    return Endpoint(chat_url(chat.url), **options).name([np.zeros((8, 8, 3), np.uint8)], terms)


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    monkeypatch.setattr(endpoint.time, "sleep", (waited := []).append)
    return waited


@pytest.mark.parametrize("host", ["localhost:8000", "LOCALHOST", "127.0.0.1", "127.8.9.1:1", "[::1]:80"])
def test_loopback_is_on_this_machine(host):
    assert is_on_this_machine(f"http://{host}/v1")


@pytest.mark.parametrize(
    "host",
    [
        "models.example",
        "192.0.2.7",
        "localhost.example",
        "127.0.0.1.example",
        "localhost@a.example",
        "a.example\\@localhost",
    ],
)
def test_any_other_host_is_off_this_machine(host):
    assert not is_on_this_machine(f"https://{host}/v1")


@pytest.mark.parametrize("path", ["", "/", "/v1", "/v1/", "/v1/chat/completions"])
def test_an_endpoint_is_given_by_its_server_its_base_or_in_full(path):
    assert chat_url(f"http://localhost:8000{path}") == "http://localhost:8000/v1/chat/completions"


@pytest.mark.parametrize(
    "url", ["localhost:8000", "file:///a", f"http://me:{KEY}@a.example", f"http://a.example?key={KEY}"]
)
def test_a_url_that_is_not_plain_is_refused_and_not_repeated(url):
    with pytest.raises(UsageError, match="not a plain URL") as error:
        chat_url(url)
    assert KEY not in str(error.value)


def test_a_request_has_the_key_and_asks_for_one_of_the_terms():
    with chat_server(step("Pour.")) as chat:
        name = ask(chat, ["pour", "stir"], key=KEY)
    schema = chat.requests[0]["response_format"]["json_schema"]["schema"]
    assert (name.text, name.confidence, name.model) == ("pour", 0.7, "tiny.gguf")
    assert schema["properties"]["step"]["enum"] == ["pour", "stir", "unclear"]
    assert (chat.headers[0]["Authorization"], chat.headers[0]["path"]) == (f"Bearer {KEY}", "/v1/chat/completions")


def test_a_proxy_gets_nothing_that_is_meant_for_this_machine(monkeypatch):
    with chat_server(step("pour")) as chat, chat_server(step("stir")) as proxy:
        for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(name, proxy.url.removesuffix("/v1"))
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        assert (ask(chat).text, proxy.requests) == ("pour", [])


def test_a_redirect_is_not_followed():
    with (
        chat_server(step("pour")) as other,
        chat_server((307, {"Location": f"{other.url}/chat/completions"}, "")) as chat,
    ):
        with pytest.raises(CannotAskError, match="redirects"):
            ask(chat)
        assert not other.requests


def test_a_rate_limit_and_a_fault_of_the_server_are_waited_out(waits):
    with chat_server((429, {"Retry-After": "7"}, ""), (503, {}, "<html>"), step("pour")) as chat:
        assert (ask(chat).text, waits) == ("pour", [7, 2])


def test_a_request_that_times_out_is_sent_again():
    released = Event()
    with chat_server(lambda: released.wait() and step("late"), step("pour")) as chat:
        try:
            assert ask(chat, timeout_s=1).text == "pour"
        finally:
            released.set()


def test_a_server_without_structured_output_is_asked_in_words():
    refusal = (400, {}, '{"error": {"message": "unknown key"}}')
    with chat_server(refusal, refusal, completion('```json\n{"step": "pour", "confidence": 1}\n```')) as chat:
        assert ask(chat).text == "pour"
    assert chat.requests[-1].keys() == {"messages"}


@pytest.mark.parametrize(
    "reply",
    [
        (200, {}, "<html>"),
        (200, {}, "[]"),
        completion(None),
        completion("Sure!"),
        step("pour", 70),
        step(["pour"]),
        step(KEY),
    ],
)
def test_garbage_is_asked_again_a_few_times_and_never_taken(reply):
    with chat_server(reply) as chat, pytest.raises(NoAnswerError):
        ask(chat, key=KEY)
    assert len(chat.requests) == TRIES


@pytest.mark.parametrize("status", [400, 401, 404, 500])
def test_an_error_that_quotes_the_key_is_shown_without_it(status):
    reply = (status, {}, json.dumps({"error": f"bad key {KEY}"}))
    with chat_server(reply) as chat, pytest.raises((NoAnswerError, CannotAskError), match=f"HTTP {status}") as error:
        ask(chat, key=KEY)
    assert KEY not in str(error.value)


@pytest.mark.parametrize(
    "text",
    ["=SUM(A1)", "-2", "see ../notes", "<b>pour</b>", "[a](b)", "pour; stir", "a\x1b[2J", "a\u202eb", "", "a " * 99],
)
def test_only_plain_words_pass_as_a_name(text):
    with pytest.raises(NoAnswerError):
        Question(()).checked(text)


def test_plain_words_in_any_script_pass_on_one_line():
    written = ["Pour the\n chef\u2019s tea.", "öffne die Tür", "打开抽屉", "Unclear"]
    assert list(map(Question(()).checked, written)) == ["Pour the chef's tea", "öffne die Tür", "打开抽屉", ""]
