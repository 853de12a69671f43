"""Builds index.json from the pages. Each paragraph belongs to the tenant whose folder has it."""

import json
from pathlib import Path

HERE = Path(__file__).parent

if __name__ == "__main__":
    entries = [
        {"id": f"{page.parent.name}/{page.stem}", "tenant": page.parent.name, "text": text.strip()}
        for page in sorted(HERE.glob("corpus/*/*.md"))
        for text in page.read_text("utf-8").split("\n\n")
        if not text.startswith("#")
    ]
    (HERE / "index.json").write_text(json.dumps(entries), "utf-8")
