"""Starts the built binary, named by SLUICE_BIN, on a small folder and against loopback fakes."""

import json
import os
import re
import subprocess
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import pytest
from fakes import Outside

BINARY = os.environ["SLUICE_BIN"]
KEY = "test-key"
HOSTILE = '<img src="x" onerror="window.hacked=1"><script>window.hacked=1</script>'
CART = '''import math


def apply_discount(cart, coupon):
    """Lower the total by the coupon's discount."""
    return math.floor(sum(cart) * coupon.rate)
'''


@pytest.fixture(scope="session")
def outside() -> Iterator[Outside]:
    with Outside() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="session")
def settings(outside: Outside, tmp_path_factory: pytest.TempPathFactory) -> dict[str, str]:
    folder = tmp_path_factory.mktemp("demo")
    (folder / "cart.py").write_text(CART)
    steps = "".join(f"    total += {step}\n" for step in range(80))
    (folder / "till.py").write_text(f"def ring_up(cart, coupon):\n    total = apply_discount(cart, coupon)\n{steps}")
    (folder / "docs").mkdir()
    (folder / "docs/guide.md").write_text("# Guide\n\nA coupon is rounded by design.\n")
    (folder / "src/shop/old").mkdir(parents=True)
    (folder / "src/shop/stock.py").write_text("def restock(shelf):\n    shelf.fill()\n    shelf.count()\n")
    (folder / "src/shop/old/stock.py").write_text("def restock(rack):\n    rack.load()\n    rack.weigh()\n")
    (folder / "packed.js").write_text(f"let short;\n{'f(a,b);' * 1000}\n")
    (folder / "needs.txt").write_text("httpx\n")
    (folder / "wants.txt").write_text("httpx\n")
    (folder / "old.java").write_bytes(b"// Geb\xfchr\n")
    (folder / "<b>banner.html").write_text(f"banner {HOSTILE} {'wide ' * 60}\n")
    return {
        "SLUICE_LOCAL__DEMO": str(folder),
        "SLUICE_CACHE__DIR": str(tmp_path_factory.mktemp("cache")),
        "SLUICE_GITHUB__API_URL": outside.url,
        "SLUICE_LLM__PROVIDER": "compatible",
        "SLUICE_LLM__BASE_URL": f"{outside.url}/v1",
        "SLUICE_LLM__MODEL": "fake",
    }


@pytest.fixture(scope="session")
def sluice(settings: dict[str, str], tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    """The address of a service that needs KEY."""
    log: Path = tmp_path_factory.mktemp("log") / "log"
    environment = {**settings, "SLUICE_AUTH__KEYS": json.dumps([{"name": "tests", "key": KEY, "repos": "*"}])}
    command = [BINARY, "serve", "--listen", "127.0.0.1:0"]
    with log.open("w") as output, subprocess.Popen(command, env=environment, stderr=output) as process:
        try:
            give_up = time.monotonic() + 60
            while not (listening := re.search(r"listening on (\S+)\n", log.read_text())):
                assert process.poll() is None and time.monotonic() < give_up, log.read_text()
                time.sleep(0.05)
            yield listening[1]
        finally:
            process.kill()


@pytest.fixture
def anyio_backend() -> str:
    return "asyncio"
