"""The gate and `draft` with a real chat model, whose answers vary, on the sample's handbook.

    python benchmarks/real_model.py http://127.0.0.1:8080/v1 [--cases 12]

The address is that of a server that speaks OpenAI's protocol, such as `llama-server`.
"""

import argparse
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from timing import OURS, process

SAMPLE = Path(__file__).parent.parent
PROMPT = "{context_str}\n\nAnswer from the text above. {query_str}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("address")
    parser.add_argument("--cases", type=int, default=12)
    given = parser.parse_args()
    model = {"model": "openai:local", "base_url": given.address}
    llm = model | {"max_tokens": 40, "keep_truncated": True}
    target = {"llm": llm, "prompt": "prompt.txt", "top_k": 1, "chunk_size": 128, "timeout": 300}
    suite = {"name": "real", "corpus": "corpus", "cases": "cases.jsonl", "target": target}
    suite |= {"samples": 3, "concurrency": 1, "checks": ["answer_given", "faithfulness"]}
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(SAMPLE / "corpus", (work := Path(folder)) / "corpus")
        lines = (SAMPLE / "assets/cases.jsonl").read_text("utf-8").splitlines(keepends=True)
        (work / "cases.jsonl").write_text("".join(lines[: given.cases]), "utf-8")
        (work / "suite.yaml").write_text(json.dumps(suite))

        def verdict(prompt: str) -> str:
            (work / "prompt.txt").write_text(prompt)
            done = process([*OURS, "run", "--fresh", "--no-fail", "--json"], work)
            return json.loads(done.out)["verdict"]

        verdict(PROMPT)
        process([*OURS, "promote", "--no-repeat"], work)
        print("  unchanged:", verdict(PROMPT), flush=True)
        print("  with no context:", verdict(PROMPT.replace("{context_str}", "")), flush=True)
        command = [*OURS, "draft", "--model", model["model"], "--limit", "18"]
        environment = os.environ | {"OPENAI_BASE_URL": given.address}
        subprocess.run(command, cwd=work, env=environment, check=False)


if __name__ == "__main__":
    main()
