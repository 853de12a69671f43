"""Builds index.json from the pages: `python ingest.py FOLDER`."""

import json
import sys
from pathlib import Path

from terms import terms

INDEX = Path(__file__).with_name("index.json")


def paragraphs(page: Path) -> list[str]:
    parts = (" ".join(part.split()) for part in page.read_text("utf-8").split("\n\n"))
    return [part for part in parts if part and not part.startswith("#")]


if __name__ == "__main__":
    entries = [
        {"id": page.stem, "text": text, "terms": terms(text)}
        for page in sorted(Path(sys.argv[1]).glob("*.md"))
        for text in paragraphs(page)
    ]
    INDEX.write_text(json.dumps(entries), "utf-8")
