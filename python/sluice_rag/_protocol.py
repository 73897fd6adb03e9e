"""What the two clients share: how a request is made, and how a reply is read."""

import json
import os
import warnings
from collections.abc import Mapping
from typing import Any

import httpx

USUAL_URL = "http://127.0.0.1:8080"
# The service keeps each job's deadline, and says what it was waiting for. This is for one that has vanished.
USUAL_TIMEOUT_SECS = 130
GRACE_SECS = 10


class SluiceError(Exception):
    """The service refused a request, or could not answer it."""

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
    url = (url or os.environ.get("SLUICE_SERVER") or USUAL_URL).strip()
    key = (key or os.environ.get("SLUICE_KEY") or "").strip()
    headers = {"Authorization": key and f"Bearer {key}", "X-GitHub-Token": (github_token or "").strip()}
    base_url = url.rstrip("/").removesuffix("/mcp").removesuffix("/v1") + "/v1"
    return {"base_url": base_url, "headers": {name: value for name, value in headers.items() if value}}


def request(http: httpx.Client | httpx.AsyncClient, job: str, fields: Mapping[str, Any]) -> httpx.Request:
    deadline_ms = fields.get("deadline_ms")
    timeout = deadline_ms / 1000 + GRACE_SECS if deadline_ms else USUAL_TIMEOUT_SECS
    return http.build_request("POST", job, json=fields, timeout=timeout)


def pause_before_retry(refusal: httpx.Response, secs_left: float) -> int:
    """Raises the refusal, unless it asks for a pause that there is time for."""
    if refusal.headers.get("Content-Type") == "application/problem+json":
        error = SluiceError(refusal.json())
    else:
        detail = f"{refusal.url.netloc.decode()} answered {refusal.status_code}, and not as Sluice does"
        error = SluiceError({"status": refusal.status_code, "code": "upstream_error", "detail": detail})
    if error.status not in (429, 503) or not error.retry_after_secs or error.retry_after_secs > secs_left:
        raise error
    return error.retry_after_secs


def checked(reply: Any) -> Any:
    # A page that leaves the rest to `next_cursor` has missed nothing.
    for gap in reply.get("gaps", []):
        if gap["reason"] != "max_tokens" or not reply.get("next_cursor"):
            warnings.warn(f"Sluice could not see everything: {gap['detail']}", PartialWarning, stacklevel=4)
    return reply


class AnswerEvents:
    """Reads a streamed answer. Its lines end at a line feed alone, whatever else the text holds."""

    def __init__(self) -> None:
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
