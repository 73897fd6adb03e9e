"""A model, a GitHub with one pull request, and services that refuse or fail, on one loopback port."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import urlsplit

BASE, HEAD = "b" * 40, "c" * 40
TOTAL = "def total(cart):\n    return sum(cart)\n"
RUN = "\n\ndef run(user, rule):\n    require_admin(user)\n    log(user)\n    return eval(rule)\n"
BEFORE = TOTAL + RUN
MEAN = "\n\ndef mean(cart):\n    return total(cart) / len(cart)\n"
AFTER = TOTAL + MEAN + RUN.replace("    require_admin(user)\n", "")
ANSWER = [
    "The total is **rounded** down [1], as args[1] is [1, 2] and [2-3], but not [1, 60], `[2]` or argv[2].",
    ' See `floor`, not <img src="x" onerror="window.hacked=1"> or ![this](http://127.0.0.1:1/x).\n\n- one\u2028two',
]


def blob_sha(text: str) -> str:
    return hashlib.sha1(f"blob {len(text)}\0{text}".encode()).hexdigest()


def finding(line: int, message: str) -> dict[str, Any]:
    fields = {"rule_id": "bug", "severity": "high", "confidence": 0.9}
    return {"start_line": line, "end_line": line, "message": message, **fields}


def tree(text: str) -> dict[str, Any]:
    entry = {"path": "cart.py", "mode": "100644", "type": "blob", "sha": blob_sha(text), "size": len(text)}
    return {"tree": [entry], "truncated": False}


FINDINGS = [
    finding(2, "An old line."),
    finding(6, "Divides by zero for an empty cart, @everyone."),
    finding(11, "Anybody can run code."),
]
FILE = {
    "filename": "cart.py",
    "status": "modified",
    "sha": blob_sha(AFTER),
    "additions": 4,
    "deletions": 0,
    "changes": 4,
}
PULL = {
    "number": 7,
    "title": "Add a mean",
    "body": "## Why\n\n<b>Means</b> are *wanted*.",
    "state": "open",
    "html_url": "https://github.com/acme/shop/pull/7",
    "base": {"ref": "main", "sha": BASE},
    "head": {"ref": "topic", "sha": HEAD},
    **{"additions": 4, "deletions": 0, "changed_files": 1, "commits": 0, "comments": 0, "review_comments": 0},
}
ISSUE_URL = "https://github.com/acme/shop/issues/8"
FOLDER = {"path": "lib", "mode": "040000", "type": "tree", "sha": "d" * 40}
# By the path after /repos/acme/shop. Text is sent as it is.
GITHUB: dict[str, Any] = {
    "": {"id": 1, "full_name": "acme/shop", "private": False, "html_url": "https://github.com/acme/shop"},
    "/pulls/7": PULL,
    "/issues/7": {**PULL, "created_at": "2024-01-01T00:00:00Z"},
    "/issues/8": {**PULL, "created_at": "2024-01-01T00:00:00Z", "number": 8, "html_url": ISSUE_URL},
    f"/commits/{HEAD}": HEAD,
    f"/commits/{HEAD[:12]}": HEAD,
    f"/git/trees/{HEAD}:lib": tree(AFTER),
    "/pulls/7/files": [FILE],
    "/pulls/7/reviews": [],
    f"/compare/{BASE}...{HEAD}": {"merge_base_commit": {"sha": BASE}, "files": [FILE]},
    f"/commits/{HEAD}/check-runs": {"check_runs": []},
    f"/commits/{HEAD}/status": {"state": "pending", "statuses": []},
    f"/git/trees/{BASE}": tree(BEFORE),
    f"/git/trees/{HEAD}": {"tree": [*tree(AFTER)["tree"], FOLDER], "truncated": False},
    f"/git/blobs/{blob_sha(BEFORE)}": BEFORE,
    f"/git/blobs/{blob_sha(AFTER)}": AFTER,
}


class Outside(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.reviews: list[Any] = []
        self.refusals_left = 100
        # While this is clear, a streamed answer stops after its first piece.
        self.may_finish = threading.Event()
        self.may_finish.set()


class Handler(BaseHTTPRequestHandler):
    server: Outside

    def do_GET(self) -> None:
        if self.path.startswith("/repos/acme/down"):
            return self.send({"message": "Bad Gateway"}, 502)
        reply = GITHUB.get(urlsplit(self.path).path.removeprefix("/repos/acme/shop"))
        self.send({"message": "Not Found"} if reply is None else reply, 404 if reply is None else 200)

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path == "/repos/acme/shop/pulls/7/reviews":
            self.server.reviews.append(body)
            self.send({"id": 1})
        elif self.path.startswith("/proxy"):
            self.send("<h1>Bad Gateway</h1>", 502, "text/html")
        elif self.path.startswith("/busy") and self.server.refusals_left:
            self.server.refusals_left -= 1
            problem = {"status": 503, "code": "overloaded", "detail": "it is full", "retry_after_secs": 1}
            self.send(problem, 503, "application/problem+json")
        elif self.path.startswith("/login"):
            self.send("<h1>Sign in</h1>", 200, "text/html")
        elif self.path.startswith("/cut"):
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nContent-Length: 99\r\n\r\n")
        elif self.path.startswith("/indexing") and self.server.refusals_left:
            self.server.refusals_left -= 1
            gap = {"reason": "indexing", "detail": "it is still being indexed", "retry_after_secs": 1}
            self.send({"outcome": "partial", "gaps": [gap]})
        elif self.path.startswith(("/busy", "/indexing")):
            self.send({"outcome": "no_hit"})
        elif body.get("stream"):
            self.stream()
        else:
            shown = FINDINGS if "eval(rule)" in json.dumps(body) else FINDINGS[:2]
            text = json.dumps({"findings": shown}) if "response_format" in body else "".join(ANSWER)
            self.send({"choices": [{"message": {"content": text}, "finish_reason": "stop"}]})

    def send(self, body: Any, status: int = 200, content_type: str = "application/json") -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.end_headers()
        self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

    def stream(self) -> None:
        first, rest = (f"data: {json.dumps({'choices': [{'delta': {'content': piece}}]})}\n\n" for piece in ANSWER)
        self.send(first, content_type="text/event-stream")
        self.server.may_finish.wait(30)
        end = json.dumps({"choices": [{"delta": {}, "finish_reason": "stop"}]})
        self.wfile.write(f"{rest}data: {end}\n\ndata: [DONE]\n\n".encode())

    def log_message(self, format: str, *args: Any) -> None:
        """Keeps the test's output clear."""
