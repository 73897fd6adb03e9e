"""The examples, run as their own instructions say."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import KEY
from fakes import HEAD, Outside

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(script: str, *arguments: str, **environment: str) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, str(EXAMPLES / script), *arguments]
    environment |= {"SLUICE_KEY": KEY, "PYTHONPATH": os.environ["PYTHONPATH"]}
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("script", ["langchain_retriever.py", "llamaindex_retriever.py"])
def test_a_retriever_gives_documents_or_raises(script: str, sluice: str) -> None:
    found = run(script, "How is a coupon applied?", "local:demo", SLUICE_URL=sluice)
    assert found.stdout.startswith("cart.py\n") and "def apply_discount" in found.stdout, found.stderr

    missing = run(script, "coupon", "local:nowhere", SLUICE_URL=sluice)
    assert missing.returncode == 1 and "local:nowhere does not exist" in missing.stderr


def test_the_review_bot_reports_what_the_change_touches(sluice: str, outside: Outside) -> None:
    ended = run("review_bot.py", "acme/shop#7", "--post", SLUICE_URL=sluice, GITHUB_API_URL=outside.url)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    [review] = outside.reviews
    assert review == json.loads(ended.stdout) and review["commit_id"] == HEAD
    body = "**high**: `Divides by zero for an empty cart, @everyone.`"
    assert review["comments"] == [{"path": "cart.py", "line": 6, "side": "RIGHT", "body": body}]
    assert "`cart.py:11` **high**: `Anybody can run code.`" in review["body"] and "An old line" not in review["body"]
