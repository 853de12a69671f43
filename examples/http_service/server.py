"""A small question-answering service: `HANDBOOK_TOKEN=... python server.py [PORT]`."""

import json
import os
import re
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

HANDBOOK = Path(__file__).parents[2] / "corpus"


def keywords(text: str) -> set[str]:
    return set(re.findall(r"\w{4,}", text.lower()))


def search(question: str, limit: int) -> list[dict[str, str]]:
    passages = [
        {"doc": page.name, "text": " ".join(paragraph.split())}
        for page in sorted(HANDBOOK.glob("*.md"))
        for paragraph in page.read_text("utf-8").split("\n\n")
        if not paragraph.startswith("#")
    ]
    passages.sort(key=lambda passage: -len(keywords(passage["text"]) & keywords(question)))
    return passages[:limit]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.headers["Authorization"] != f"Bearer {os.environ['HANDBOOK_TOKEN']}":
            self.send_error(401)
            return
        hits = search(request["q"], request["limit"])
        body = json.dumps({"data": {"reply": hits[0]["text"], "hits": hits}, "release": "1.0"})
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(body.encode())


if __name__ == "__main__":
    port = int(sys.argv[1]) if len(sys.argv) > 1 else 8765
    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        print(f"Listening on http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()
