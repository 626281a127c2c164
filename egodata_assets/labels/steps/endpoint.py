"""Asks a vision-language model at an OpenAI-compatible endpoint. It follows no redirect, and keeps no API key."""

import base64
import io
import ipaddress
import json
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import Any

import requests
import urllib3
from PIL import Image
from pydantic import JsonValue

from egodata_assets.core.errors import UsageError
from egodata_assets.core.records.base import now
from egodata_assets.labels.steps.naming import CannotAskError, NoAnswerError, Pictures, Question, StepName

API_KEY = "EGODATA_API_KEY"
TRIES = 4
_ROUTE = "/chat/completions"
# No more than this is accepted, so that no library can find another host in a URL than we do.
_URL = re.compile(r"(?i)https?://(?P<host>[a-z0-9._-]+|\[[0-9a-f:.]+\])(:(?P<port>[0-9]{1,5}))?(/[a-z0-9._~%:@/-]*)?")
_SIDE_PX, _MAX_TOKENS, _MAX_REPLY_BYTES = 512, 200, 2**20
_FIRST_WAIT_S, _LONGEST_WAIT_S = 1, 60
_FULL, _SCHEMA_ONLY, _PLAIN = range(3)  # forms of a request, for servers that refuse some of its keys


def is_on_this_machine(url: str) -> bool:
    """Return whether a URL's host is `localhost` or a loopback address. Nothing is looked up or contacted."""
    host = match["host"].lower().strip("[]") if (match := _URL.fullmatch(url)) else ""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def chat_url(written: str) -> str:
    """Return the URL to post to, from a server's address, its API's base or that URL itself."""
    if not (match := _URL.fullmatch(url := written.strip())) or int(match["port"] or 0) > 65535:
        raise UsageError(  # without the URL, which may hold a secret
            "--endpoint is not a plain URL such as http://localhost:8000/v1. It takes no user, password or query: "
            f"put a key in {API_KEY}."
        )
    base = url.rstrip("/").removesuffix(_ROUTE)
    return base + "/v1" * (base.count("/") == 2) + _ROUTE


class _BusyError(NoAnswerError):
    """A failure that may pass by itself, with the wait that the server asked for."""

    def __init__(self, cause: str, wait_s: float | None = None) -> None:
        super().__init__(cause)
        self.wait_s = wait_s


class _RefusedFormError(NoAnswerError):
    """A refusal that a request with fewer keys may avoid."""


@dataclass
class Endpoint:
    """A model behind `url`, which comes from `chat_url`. With no `model`, the server uses its own."""

    url: str
    model: str | None = None
    key: str = field(default="", repr=False)
    timeout_s: float = 120
    _form: int = _FULL

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[!-~]*", self.key):
            raise UsageError(f"{API_KEY} has a space or a character that no key has. Set it again.")

    @property
    def title(self) -> str:
        """Return the model and its server."""
        return f"{self.model or 'the model'} at {self.url.removesuffix(_ROUTE)}"

    @property
    def identity(self) -> JsonValue:
        """Return the URL, the model and the question."""
        return [self.url, self.model, Question(()).prompt, _SIDE_PX]

    def name(self, pictures: Pictures, terms: Sequence[str]) -> StepName:
        """Ask until an answer passes its check, at most `TRIES` times."""
        question, form, bad_answers = Question(terms), self._form, 0
        content = [*map(_picture_part, pictures), {"type": "text", "text": question.prompt}]
        for attempt in range(TRIES):
            try:
                name = self._read(self._post(self._request(question, content, form, bad_answers)), question)
            except NoAnswerError as error:
                cause = str(error)
                if isinstance(error, _RefusedFormError):
                    if form == _PLAIN:
                        break
                    form += 1
                elif not isinstance(error, _BusyError):
                    bad_answers += 1
                elif attempt + 1 < TRIES:
                    time.sleep(_FIRST_WAIT_S * 2**attempt if error.wait_s is None else error.wait_s)
            else:
                self._form = form
                return name
        raise NoAnswerError(cause)

    def _request(self, question: Question, content: list[Any], form: int, bad_answers: int) -> dict[str, Any]:
        request: dict[str, Any] = {"model": self.model} if self.model else {}
        request["messages"] = [{"role": "user", "content": content}]
        if form != _PLAIN:
            schema = {"name": "step", "strict": True, "schema": question.schema}
            request["response_format"] = {"type": "json_schema", "json_schema": schema}
        if form == _FULL:  # at a temperature of 0, a bad answer would only come again
            request |= {"temperature": 0.7 if bad_answers else 0, "max_tokens": _MAX_TOKENS}
        return request

    def _post(self, request: dict[str, Any]) -> bytes:
        deadline, body = time.monotonic() + self.timeout_s, b""
        with requests.Session() as session:
            session.trust_env = not is_on_this_machine(self.url)  # or a proxy would take the frames elsewhere
            options: dict[str, Any] = {"timeout": self.timeout_s, "allow_redirects": False, "stream": True}
            try:
                with session.post(self.url, json=request, auth=self._sign, **options) as response:
                    while chunk := response.raw.read1(2**16, decode_content=True):
                        if len(body := body + chunk) > _MAX_REPLY_BYTES:
                            raise NoAnswerError("its reply is over a megabyte")
                        if time.monotonic() > deadline:
                            raise requests.Timeout
            except requests.exceptions.SSLError:
                raise CannotAskError(
                    f"{self.title} has no certificate that this machine trusts. Check the URL's scheme, or name its "
                    "authority in REQUESTS_CA_BUNDLE."
                ) from None
            except (requests.Timeout, urllib3.exceptions.TimeoutError):
                raise _BusyError(f"it did not answer in {self.timeout_s:g} s, which --timeout-s raises") from None
            except (requests.RequestException, urllib3.exceptions.HTTPError):
                raise _BusyError("the connection failed, so check that the server is running") from None
        self._check_status(response, body)
        return body

    def _sign(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        """Add the key. This runs without one too, which keeps `requests` from sending a password from `.netrc`."""
        if self.key:
            request.headers["Authorization"] = f"Bearer {self.key}"
        return request

    def _check_status(self, response: requests.Response, body: bytes) -> None:
        status = response.status_code
        if status < 300:
            return
        if status < 400:
            raise CannotAskError(f"{self.title} redirects, and frames go only where you send them. Give the final URL.")
        if status in (401, 403):  # whose text may quote the key
            raise CannotAskError(f"{self.title} refuses access (HTTP {status}). Put a valid key in {API_KEY}.")
        cause = f"HTTP {status} ({self._message_in(body)})"
        if status in (402, 404, 405):
            raise CannotAskError(f"{self.title} answers {cause}. Check --endpoint, --model and your account.")
        if status in (400, 422):
            raise _RefusedFormError(cause)
        if status not in (408, 409, 429) and status < 500:
            raise NoAnswerError(cause)
        wait_s = _retry_after_s(response.headers.get("Retry-After", ""))
        if wait_s and wait_s > _LONGEST_WAIT_S:
            raise CannotAskError(f"{self.title} answers {cause}, and asks for a pause of {wait_s:,.0f} s.")
        raise _BusyError(cause, wait_s)

    def _message_in(self, body: bytes) -> str:
        text = body.decode(errors="replace")
        try:
            error = json.loads(text)["error"]
            text = str(error["message"] if isinstance(error, dict) else error)
        except (ValueError, KeyError, TypeError, RecursionError):
            pass
        return " ".join((text.replace(self.key, "…") if self.key else text).split())[:200] or "no reason given"

    def _read(self, body: bytes, question: Question) -> StepName:
        try:
            reply = json.loads(body)
            choice, served = reply["choices"][0], str(reply.get("model") or "")
            text = choice["message"]["content"] or ""
            text = text if isinstance(text, str) else "".join(part.get("text", "") for part in text)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise NoAnswerError("its reply is not a chat completion") from None
        if self.key and len(self.key) > 8 and self.key in text + served:  # a short one may be a word, such as `none`
            raise NoAnswerError("its answer has the API key in it")
        if choice.get("finish_reason") == "length" and "{" not in text.rpartition("</think>")[2]:
            raise _RefusedFormError("it spent all its tokens before it answered")
        return question.read(text, _public_name(self.model or served))


def _public_name(model: str) -> str:
    """Return a model's name for a release. A server may know its model by a path, whose folders are private."""
    name = model if re.fullmatch(r"\w[^/\\]*/[^/\\]+", model) else re.split(r"[/\\]", model.rstrip("/"))[-1]
    return re.sub(r"^\W+|[^\w.:/-]", "", name)[:100] or "unnamed model"


def _retry_after_s(header: str) -> float | None:
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", header := header.strip()):
        return float(header)
    try:
        moment = parsedate_to_datetime(header)
    except (ValueError, OverflowError):
        return None
    return max((moment.replace(tzinfo=moment.tzinfo or UTC) - now()).total_seconds(), 0)


def _picture_part(rgb: Any) -> dict[str, Any]:
    picture, file = Image.fromarray(rgb), io.BytesIO()
    picture.thumbnail((_SIDE_PX, _SIDE_PX))
    picture.save(file, "JPEG", quality=85)
    url = f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}
