"""How close the stages that call a model come to the ideal time.

    python benchmarks/calls.py

A server on loopback, in a process of its own, takes 200 ms over each request. The times are
Dagster's own, for the whole step, so they include reading and writing its tables.
"""

import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from eval_pipeline.dag.instance import project_instance
from eval_pipeline.store.store import Store

CALLS, SECONDS, CONCURRENCY = 1000, 0.2, 32
MODEL = "anthropic:claude-haiku-4-5"


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        verdict = json.dumps({"reason": "It does.", "verdict": "yes"})
        content = [{"type": "text", "text": verdict if "output_config" in request else "Ten."}]
        usage = {"input_tokens": 100, "output_tokens": 10}
        body = json.dumps({"model": request["model"], "content": content, "usage": usage}).encode()
        time.sleep(SECONDS)
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments: object) -> None:
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128


def measure(work: Path, url: str) -> dict[str, float]:
    """The seconds that each step took."""
    (work / "corpus").mkdir()
    (work / "corpus/rooms.md").write_text("Each room seats ten people.", "utf-8")
    cases = (json.dumps({"question": f"How many does room {at} seat?"}) for at in range(CALLS))
    (work / "cases.jsonl").write_text("\n".join(cases), "utf-8")
    suite = {"name": "calls", "corpus": "corpus", "cases": "cases.jsonl", "judge": MODEL}
    rest = {"target": {"llm": MODEL}, "concurrency": CONCURRENCY, "checks": ["answer_relevance"]}
    (work / "suite.yaml").write_text(json.dumps(suite | rest), "utf-8")
    env = os.environ | {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "for-the-benchmark"}
    command = [sys.executable, "-m", "eval_pipeline", "run", "--json"]
    done = subprocess.run(command, cwd=work, env=env, check=True, stdout=subprocess.PIPE)
    result = json.loads(done.stdout)
    assert [spend["calls"] for spend in result["spend"].values()] == [CALLS, CALLS]
    with project_instance(Store(work / ".evals")) as instance:
        steps = instance.get_run_step_stats(result["run_id"])
    return {step.step_key.partition("__")[2]: step.end_time - step.start_time for step in steps}


def main() -> None:
    with Server(("127.0.0.1", 0), Handler) as server, tempfile.TemporaryDirectory() as work:
        multiprocessing.get_context("fork").Process(
            target=server.serve_forever, daemon=True
        ).start()
        seconds = measure(Path(work), f"http://127.0.0.1:{server.server_port}")
    ideal = CALLS * SECONDS / CONCURRENCY
    for stage in ("answers", "scores"):
        print(f"{stage:8} {seconds[stage]:.2f} s, {seconds[stage] / ideal:.2f} times the ideal")


if __name__ == "__main__":
    main()
