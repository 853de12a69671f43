"""The paragraphs that share the rarest words with a question."""

import json
import math
from collections import defaultdict

from ingest import INDEX
from terms import terms

LIMIT = 3
ENTRIES = json.loads(INDEX.read_text("utf-8"))
PLACES: dict[str, set[int]] = defaultdict(set)
for number, entry in enumerate(ENTRIES):
    for word in entry["terms"]:
        PLACES[word].add(number)


def search(question: str) -> list[dict[str, str]]:
    scores: dict[int, float] = defaultdict(float)
    for term in sorted(PLACES.keys() & terms(question)):
        for place in PLACES[term]:
            scores[place] += math.log(len(ENTRIES) / len(PLACES[term]))
    best = sorted(scores, key=lambda place: (-scores[place], place))[:LIMIT]
    return [{"id": ENTRIES[place]["id"], "text": ENTRIES[place]["text"]} for place in best]
