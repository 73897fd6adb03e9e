"""What the two clients share: how a request is made, and how a reply is read."""

import inspect
import json
import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import httpx

USUAL_URL = "http://127.0.0.1:8080"
# The service keeps each job's deadline, and says what it was waiting for. This is for one that has vanished.
USUAL_TIMEOUT_SECS = 130
GRACE_SECS = 10


class SluiceError(Exception):
    """The service refused a request, could not answer it, or could not be reached."""

    def __init__(self, problem: Mapping[str, Any]) -> None:
        super().__init__(problem)
        self.status: int = problem["status"]
        self.code: str = problem["code"]
        self.detail: str = problem["detail"]
        self.retry_after_secs: int | None = problem.get("retry_after_secs")

    def __str__(self) -> str:
        return f"{self.code}: {self.detail}"


class PartialWarning(UserWarning):
    """A reply could not see everything. Its `gaps` have the details."""


def options(url: str | None, key: str | None, github_token: str | None) -> dict[str, Any]:
    key = _secret("`key` or SLUICE_KEY", key or os.environ.get("SLUICE_KEY"))
    headers = {"Authorization": key and f"Bearer {key}", "X-GitHub-Token": _secret("`github_token`", github_token)}
    base_url = _base_url(url or os.environ.get("SLUICE_SERVER") or USUAL_URL)
    return {"base_url": base_url, "headers": {name: value for name, value in headers.items() if value}}


def _secret(name: str, value: str | None) -> str:
    value = (value or "").strip()
    if not (value.isascii() and value.isprintable()):
        raise ValueError(f"{name} holds a character that is not printable ASCII, such as a curly quote")
    return value


def _base_url(text: str) -> httpx.URL:
    with suppress(httpx.InvalidURL):
        url = httpx.URL(text.strip().partition("#")[0].rstrip("/").removesuffix("/mcp").removesuffix("/v1") + "/v1")
        if url.scheme in ("http", "https") and url.host:
            return url
    # It is not quoted, since it may be a key in the wrong place.
    raise ValueError(f"`url` or SLUICE_SERVER must be an address with http:// or https://, such as {USUAL_URL}")


def request(http: httpx.Client | httpx.AsyncClient, job: str, fields: Mapping[str, Any]) -> httpx.Request:
    deadline_ms = fields.get("deadline_ms")
    # A wrong deadline is sent as it is, for the service to name the fault.
    timeout = (
        deadline_ms / 1000 + GRACE_SECS if isinstance(deadline_ms, int) and deadline_ms > 0 else USUAL_TIMEOUT_SECS
    )
    return http.build_request("POST", job, json=fields, timeout=timeout)


@contextmanager
def reaching(url: httpx.URL) -> Iterator[None]:
    """Turns a failure of the connection into a `SluiceError`."""
    try:
        yield
    except httpx.RequestError as error:
        cause = f"{type(error).__name__}: {error}".removesuffix(": ")
        detail = f"{url.netloc.decode()} could not be reached, or its reply broke off ({cause})"
        raise SluiceError({"status": 502, "code": "unreachable", "detail": detail}) from error


def _foreign(response: httpx.Response) -> SluiceError:
    media_type = response.headers.get("Content-Type", "no content type")
    detail = f"{response.url.netloc.decode()} answered {response.status_code} with {media_type}, and not as Sluice does"
    status = 502 if response.is_success else response.status_code
    return SluiceError({"status": status, "code": "upstream_error", "detail": detail})


def parsed(response: httpx.Response, *required: str) -> dict[str, Any]:
    """The body, once it has been read. Without the `required` fields it is not Sluice's, but a proxy's, say."""
    with suppress(ValueError):
        body = response.json()
        if isinstance(body, dict) and all(name in body for name in required):
            return body
    raise _foreign(response)


def pause_before_retry(refusal: httpx.Response, secs_left: float) -> int:
    """Raises the refusal, unless it asks for a pause that there is time for."""
    error = SluiceError(parsed(refusal, "status", "code", "detail"))
    if error.status not in (429, 503) or not error.retry_after_secs or error.retry_after_secs > secs_left:
        raise error
    return error.retry_after_secs


def pause_for_index(job: str, fields: Mapping[str, Any], reply: Mapping[str, Any], secs_left: float) -> int:
    """How long to wait before asking again for what was still being indexed, or 0 to take the reply as it is."""
    # The model would be paid each time.
    if job in ("answer", "analyze") or fields.get("mode") == "professional":
        return 0
    pauses = [gap.get("retry_after_secs") or 0 for gap in reply.get("gaps", []) if gap["reason"] == "indexing"]
    return max((pause for pause in pauses if pause <= secs_left), default=0)


def checked(reply: Any) -> Any:
    # A page that leaves the rest to `next_cursor` has missed nothing.
    for gap in reply.get("gaps", []):
        if gap["reason"] != "max_tokens" or not reply.get("next_cursor"):
            message = f"Sluice could not see everything: {gap['detail']}"
            warnings.warn(message, PartialWarning, stacklevel=_level_outside_package())
    return reply


def _level_outside_package() -> int:
    level, frame = 0, inspect.currentframe()
    while frame and frame.f_globals.get("__package__") == __package__:
        level, frame = level + 1, frame.f_back
    return level


class AnswerEvents:
    """Reads a streamed answer. Its lines end at a line feed alone, whatever else the text holds."""

    def __init__(self, response: httpx.Response) -> None:
        if not response.headers.get("Content-Type", "").startswith("text/event-stream"):
            raise _foreign(response)
        self._unread = b""
        self._is_done = False

    def read(self, received: bytes) -> list[Any]:
        *blocks, self._unread = (self._unread + received).split(b"\n\n")
        events = [dict(line.partition(b": ")[::2] for line in block.split(b"\n")) for block in blocks]
        return [item for event in events if b"data" in event for item in self._items(event)]

    def finish(self) -> None:
        if not self._is_done:
            raise SluiceError({"status": 502, "code": "upstream_error", "detail": "the answer's stream broke off"})

    def _items(self, event: dict[bytes, bytes]) -> list[Any]:
        name, data = event[b"event"], json.loads(event[b"data"])
        if name == b"error":
            raise SluiceError(data)
        self._is_done |= name == b"done"
        return [checked(data)] if name == b"done" else [data["text"]] if name == b"delta" else []
