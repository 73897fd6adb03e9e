"""The Python package's two clients, against the real service."""

import inspect
import socket

import httpx
import pytest
from conftest import KEY
from fakes import ANSWER, HEAD, Outside

from sluice_rag import AsyncClient, Client, PartialWarning, SluiceError

pytestmark = pytest.mark.filterwarnings("error::sluice_rag.PartialWarning")


def test_each_route_has_a_method_in_both_clients(sluice: str) -> None:
    paths = httpx.get(f"{sluice}/openapi.json").json()["paths"]
    jobs = {path.removeprefix("/v1/").replace("-", "_") for path in paths if path.startswith("/v1/")}
    for client in (Client, AsyncClient):
        methods = {name for name, _ in inspect.getmembers(client) if not name.startswith("_")}
        assert methods == jobs | {"close", "stream_answer"}


def test_from_a_question_to_its_file_and_its_uses(sluice: str, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("SLUICE_SERVER", f"{sluice}/mcp/")
    monkeypatch.setenv("SLUICE_KEY", f"{KEY}\n")
    with Client() as client:
        [best] = client.retrieve(query="How is a coupon applied?", repos=["local:demo"], top_n=1)["contexts"]
        assert "def apply_discount" in (client.file(repo="local:demo", path=best["path"])["content"] or "")
        assert [it["path"] for it in client.symbol(repo="local:demo", name="apply_discount")["references"]] == [
            "till.py"
        ]
        assert client.pull_request(url="acme/shop#7")["pr_metadata"]["head_sha"] == HEAD
        assert [it["repo"] for it in client.repos()["repos"]] == ["local:demo"]
        *pieces, reply = client.stream_answer(query="How is the total rounded?", repos=["local:demo"])
        assert pieces == ANSWER and isinstance(reply, dict) and reply["citations"][0]["number"] == 1


@pytest.mark.anyio
async def test_the_async_client_does_the_same(sluice: str) -> None:
    async with AsyncClient(sluice, key=KEY) as client:
        assert (await client.grep(repo="local:demo", pattern="httpx"))["total"] == 2
        streamed = [item async for item in client.stream_answer(query="Is the sum floored?", repos=["local:demo"])]
        assert streamed[:-1] == ANSWER
        with pytest.raises(SluiceError, match="local:nowhere does not exist"):
            await client.tree(repo="local:nowhere")


def test_failure_never_looks_like_an_empty_list(sluice: str, outside: Outside) -> None:
    with pytest.warns(PartialWarning, match="acme/down") as warned:
        Client(sluice, key=KEY).retrieve(query="coupon", repos=["local:demo", "acme/down"])
        list(Client(sluice, key=KEY).stream_answer(query="coupon", repos=["local:demo", "acme/down"]))
    assert {it.filename for it in warned if it.category is PartialWarning} == {__file__}
    for client, top_n, expected in [
        (Client(sluice, key=KEY), 200, (400, "invalid_request")),
        (Client(sluice, key="wrong"), 1, (401, "unauthorized")),
        (Client(f"{outside.url}/busy", patience=0), 1, (503, "overloaded")),
        (Client(f"{outside.url}/proxy"), 1, (502, "upstream_error")),
    ]:
        with pytest.raises(SluiceError) as raised:
            client.retrieve(query="coupon", top_n=top_n)
        assert (raised.value.status, raised.value.code) == expected


def test_a_busy_service_is_asked_again(outside: Outside) -> None:
    outside.refusals_left = 1
    assert Client(f"{outside.url}/busy").retrieve(query="coupon")["outcome"] == "no_hit"
    assert outside.refusals_left == 0


@pytest.mark.anyio
async def test_a_reply_that_lacks_an_index_is_asked_for_again_unless_it_costs(outside: Outside) -> None:
    url = f"{outside.url}/indexing"
    outside.refusals_left = 1
    assert Client(url).retrieve(query="coupon")["outcome"] == "no_hit"
    outside.refusals_left = 1
    async with AsyncClient(url) as client:
        assert (await client.retrieve(query="coupon"))["outcome"] == "no_hit"
    outside.refusals_left = 2
    with pytest.warns(PartialWarning, match="still being indexed"):
        assert Client(url, patience=0).retrieve(query="coupon")["outcome"] == "partial"
        assert Client(url).answer(query="coupon")["outcome"] == "partial"


@pytest.mark.anyio
async def test_a_broken_connection_or_a_strangers_reply_is_a_sluice_error(outside: Outside) -> None:
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for url, cause in [
            (f"http://127.0.0.1:{deaf.getsockname()[1]}", "unreachable: .*ConnectError"),
            (f"{outside.url}/cut", "unreachable: .*broke off"),
            (f"{outside.url}/login", "upstream_error: .*200 with text/html"),
        ]:
            with pytest.raises(SluiceError, match=cause):
                Client(url).repos()
            with pytest.raises(SluiceError, match=cause):
                list(Client(url).stream_answer(query="coupon"))
            async with AsyncClient(url) as client:
                with pytest.raises(SluiceError, match=cause):
                    await client.repos()
                with pytest.raises(SluiceError, match=cause):
                    await anext(client.stream_answer(query="coupon"))


@pytest.mark.parametrize(
    ("name", "value"), [("key", f"“{KEY}”"), ("github_token", f"{KEY}\nx"), ("url", KEY), ("url", f"http://a:{KEY}")]
)
def test_a_wrong_argument_is_named_and_not_quoted(name: str, value: str) -> None:
    with pytest.raises(ValueError, match=f"`{name}`") as raised:
        Client(**{name: value}, patience=0)
    assert KEY not in repr(raised.value) and raised.value.__context__ is None
