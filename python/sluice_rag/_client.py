"""The two clients."""

import time
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import aclosing, closing
from typing import Any, Self, Unpack, cast

import anyio
import httpx

from . import api
from ._protocol import AnswerEvents, checked, options, parsed, pause_before_retry, pause_for_index, reaching, request


class Client:
    """Each method takes the fields of its route, and gives its reply.

    `url` and `key` default to SLUICE_SERVER and SLUICE_KEY. When the service is busy or still indexing, a call waits
    and asks again, for up to `patience` seconds, unless a model has already answered it. A refusal or a failed
    connection raises `SluiceError`, and each gap in a reply is a `PartialWarning`.
    """

    def __init__(
        self, url: str | None = None, *, key: str | None = None, github_token: str | None = None, patience: float = 120
    ) -> None:
        self._http = httpx.Client(**options(url, key, github_token))
        self._patience = patience

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def retrieve(self, **fields: Unpack[api.RetrieveRequest]) -> api.RetrieveReply:
        return cast(api.RetrieveReply, self._ask("retrieve", fields))

    def answer(self, **fields: Unpack[api.AnswerRequest]) -> api.AnswerReply:
        return cast(api.AnswerReply, self._ask("answer", fields))

    def grep(self, **fields: Unpack[api.GrepRequest]) -> api.GrepReply:
        return cast(api.GrepReply, self._ask("grep", fields))

    def symbol(self, **fields: Unpack[api.SymbolRequest]) -> api.SymbolReply:
        return cast(api.SymbolReply, self._ask("symbol", fields))

    def outline(self, **fields: Unpack[api.OutlineRequest]) -> api.OutlineReply:
        return cast(api.OutlineReply, self._ask("outline", fields))

    def file(self, **fields: Unpack[api.FileRequest]) -> api.FileReply:
        return cast(api.FileReply, self._ask("file", fields))

    def tree(self, **fields: Unpack[api.TreeRequest]) -> api.TreeReply:
        return cast(api.TreeReply, self._ask("tree", fields))

    def history(self, **fields: Unpack[api.HistoryRequest]) -> api.HistoryReply:
        return cast(api.HistoryReply, self._ask("history", fields))

    def compare(self, **fields: Unpack[api.CompareRequest]) -> api.CompareReply:
        return cast(api.CompareReply, self._ask("compare", fields))

    def issue(self, **fields: Unpack[api.IssueRequest]) -> api.IssueReply:
        return cast(api.IssueReply, self._ask("issue", fields))

    def pull_request(self, **fields: Unpack[api.PullRequestRequest]) -> api.PullRequestReply:
        return cast(api.PullRequestReply, self._ask("pull-request", fields))

    def diff(self, **fields: Unpack[api.DiffRequest]) -> api.DiffReply:
        return cast(api.DiffReply, self._ask("diff", fields))

    def analyze(self, **fields: Unpack[api.AnalyzeRequest]) -> api.AnalyzeReply:
        return cast(api.AnalyzeReply, self._ask("analyze", fields))

    def repos(self, **fields: Unpack[api.ReposRequest]) -> api.ReposReply:
        return cast(api.ReposReply, self._ask("repos", fields))

    def stream_answer(self, **fields: Unpack[api.AnswerRequest]) -> Iterator[str | api.AnswerReply]:
        """Gives the answer's text piece by piece, and last the whole reply."""
        give_up = time.monotonic() + self._patience
        with (
            reaching(self._http.base_url),
            closing(self._send("answer", {**fields, "stream": True}, give_up)) as response,
        ):
            events = AnswerEvents(response)
            for received in response.iter_bytes():
                yield from events.read(received)
        events.finish()

    def _ask(self, job: str, fields: Mapping[str, Any]) -> Any:
        give_up = time.monotonic() + self._patience
        fields = {name: value for name, value in fields.items() if name != "stream"}
        while True:
            with reaching(self._http.base_url):
                response = self._send(job, fields, give_up)
                response.read()
            reply = parsed(response)
            if not (pause := pause_for_index(job, fields, reply, give_up - time.monotonic())):
                return checked(reply)
            time.sleep(pause)

    def _send(self, job: str, fields: Mapping[str, Any], give_up: float) -> httpx.Response:
        while not (response := self._http.send(request(self._http, job, fields), stream=True)).is_success:
            response.read()
            time.sleep(pause_before_retry(response, give_up - time.monotonic()))
        return response


class AsyncClient:
    """The same as `Client`, for asyncio and Trio."""

    def __init__(
        self, url: str | None = None, *, key: str | None = None, github_token: str | None = None, patience: float = 120
    ) -> None:
        self._http = httpx.AsyncClient(**options(url, key, github_token))
        self._patience = patience

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._http.aclose()

    async def retrieve(self, **fields: Unpack[api.RetrieveRequest]) -> api.RetrieveReply:
        return cast(api.RetrieveReply, await self._ask("retrieve", fields))

    async def answer(self, **fields: Unpack[api.AnswerRequest]) -> api.AnswerReply:
        return cast(api.AnswerReply, await self._ask("answer", fields))

    async def grep(self, **fields: Unpack[api.GrepRequest]) -> api.GrepReply:
        return cast(api.GrepReply, await self._ask("grep", fields))

    async def symbol(self, **fields: Unpack[api.SymbolRequest]) -> api.SymbolReply:
        return cast(api.SymbolReply, await self._ask("symbol", fields))

    async def outline(self, **fields: Unpack[api.OutlineRequest]) -> api.OutlineReply:
        return cast(api.OutlineReply, await self._ask("outline", fields))

    async def file(self, **fields: Unpack[api.FileRequest]) -> api.FileReply:
        return cast(api.FileReply, await self._ask("file", fields))

    async def tree(self, **fields: Unpack[api.TreeRequest]) -> api.TreeReply:
        return cast(api.TreeReply, await self._ask("tree", fields))

    async def history(self, **fields: Unpack[api.HistoryRequest]) -> api.HistoryReply:
        return cast(api.HistoryReply, await self._ask("history", fields))

    async def compare(self, **fields: Unpack[api.CompareRequest]) -> api.CompareReply:
        return cast(api.CompareReply, await self._ask("compare", fields))

    async def issue(self, **fields: Unpack[api.IssueRequest]) -> api.IssueReply:
        return cast(api.IssueReply, await self._ask("issue", fields))

    async def pull_request(self, **fields: Unpack[api.PullRequestRequest]) -> api.PullRequestReply:
        return cast(api.PullRequestReply, await self._ask("pull-request", fields))

    async def diff(self, **fields: Unpack[api.DiffRequest]) -> api.DiffReply:
        return cast(api.DiffReply, await self._ask("diff", fields))

    async def analyze(self, **fields: Unpack[api.AnalyzeRequest]) -> api.AnalyzeReply:
        return cast(api.AnalyzeReply, await self._ask("analyze", fields))

    async def repos(self, **fields: Unpack[api.ReposRequest]) -> api.ReposReply:
        return cast(api.ReposReply, await self._ask("repos", fields))

    async def stream_answer(self, **fields: Unpack[api.AnswerRequest]) -> AsyncIterator[str | api.AnswerReply]:
        """Gives the answer's text piece by piece, and last the whole reply."""
        give_up = time.monotonic() + self._patience
        with reaching(self._http.base_url):
            async with aclosing(await self._send("answer", {**fields, "stream": True}, give_up)) as response:
                events = AnswerEvents(response)
                async for received in response.aiter_bytes():
                    for item in events.read(received):
                        yield item
        events.finish()

    async def _ask(self, job: str, fields: Mapping[str, Any]) -> Any:
        give_up = time.monotonic() + self._patience
        fields = {name: value for name, value in fields.items() if name != "stream"}
        while True:
            with reaching(self._http.base_url):
                response = await self._send(job, fields, give_up)
                await response.aread()
            reply = parsed(response)
            if not (pause := pause_for_index(job, fields, reply, give_up - time.monotonic())):
                return checked(reply)
            await anyio.sleep(pause)

    async def _send(self, job: str, fields: Mapping[str, Any], give_up: float) -> httpx.Response:
        while not (response := await self._http.send(request(self._http, job, fields), stream=True)).is_success:
            await response.aread()
            await anyio.sleep(pause_before_retry(response, give_up - time.monotonic()))
        return response
