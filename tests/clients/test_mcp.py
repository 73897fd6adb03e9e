"""The official MCP client, on both transports, with and without the `initialize` handshake."""

from collections.abc import AsyncIterator
from typing import Any

import httpx2
import pytest
from conftest import BINARY, KEY
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp.types import TextContent

pytestmark = pytest.mark.anyio


@pytest.fixture(params=["http auto", "http legacy", "stdio auto", "stdio legacy"])
async def client(request: pytest.FixtureRequest, sluice: str, settings: dict[str, str]) -> AsyncIterator[Client]:
    transport, mode = request.param.split()
    async with httpx2.AsyncClient(headers={"Authorization": f"Bearer {KEY}"}, timeout=60, trust_env=False) as http:
        over_http = streamable_http_client(f"{sluice}/mcp", http_client=http)
        on_stdio = StdioServerParameters(command=BINARY, args=["mcp"], env=settings)
        async with Client(over_http if transport == "http" else on_stdio, mode=mode) as connected:
            assert (connected.protocol_version == "2026-07-28") == (mode == "auto")
            yield connected


async def call(client: Client, tool: str, fails: bool = False, **arguments: Any) -> str:
    result = await client.call_tool(tool, arguments)
    [block] = result.content
    assert isinstance(block, TextContent)
    assert result.is_error == fails, block.text
    return block.text


async def test_every_tool_answers(client: Client) -> None:
    tools = {tool.name: tool for tool in (await client.list_tools()).tools}
    assert {"retrieve", "grep", "read_file", "list_tree", "list_repos", "issue", "answer", "analyze"} <= set(tools)
    assert "local:demo" in (tools["retrieve"].description or "")

    demo: dict[str, Any] = {"repo": "local:demo"}
    assert "def apply_discount" in await call(client, "retrieve", query="coupon", repos=["local:demo"])
    assert "## cart.py\n1:import math" in await call(client, "grep", pattern="import", **demo)
    assert "4 def apply_discount" in await call(client, "read_file", path="cart.py", symbol="apply_discount", **demo)
    assert "cart.py" in await call(client, "list_tree", **demo)
    assert "+def mean(cart):" in await call(client, "pull_request", url="https://github.com/acme/shop/pull/7/files")
    assert "Source 1: cart.py:" in await call(client, "answer", query="coupon", **demo)
    assert "- high cart.py:6-6 bug" in await call(client, "analyze", preset="quality", paths="*.py", **demo)
    assert "not_found" in await call(client, "issue", fails=True, repo="acme/shop", number=99)
    assert "unknown field `qeury`" in await call(client, "retrieve", fails=True, qeury="coupon")


async def test_a_missing_key_is_explained(sluice: str) -> None:
    with pytest.RaisesGroup(pytest.RaisesExc(MCPError, match="send an API key"), flatten_subgroups=True):
        async with Client(f"{sluice}/mcp") as client:
            await client.list_tools()
