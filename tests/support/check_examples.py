"""For each check, an answer that passes and one that fails."""

from eval_pipeline.checks.layout import Layout
from eval_pipeline.targets.rows import LayoutRow

PAGE = "Buses leave at nine. A pass costs five pounds. Dogs ride free."
PAGES = {"fares": PAGE, "hours": "We open at ten."}
PRICE = ("fares", "A pass costs five pounds.")
HALF = ("fares", "Buses leave at nine. A pass")
HOURS = ("hours", PAGES["hours"])


def said(answer, **more):
    return {"answer": answer, **more}


def like(answer):
    return said(answer, expected_answer="A pass costs five pounds.")


def told(**reply):
    return {"reply": reply}


def ranked(*ids, **more):
    return {"retrieved": ids, "expected_sources": {"a": 2, "b": 1}, **more}


def got(*passages, **more):
    return {
        "retrieved": passages,
        "documents": PAGES,
        "expected_evidence": ["pass costs five"],
        **more,
    }


def citing(answer):
    return said(answer, documents=PAGES, expected_sources=["fares"])


def chunked(*texts, indexed=True):
    chunks = [LayoutRow("fares", str(at), text, indexed or at > 0) for at, text in enumerate(texts)]
    layout = Layout({"fares": PAGE}, lambda: chunks)
    return {"layout": layout, "expected_evidence": ["pass costs five"]}


def calls(*called):
    return told(tool_calls=[{"name": name, "arguments": arguments} for name, arguments in called])


def made_of(answer, **more):
    parts = [{"type": "contains", "needle": "five"}, {"type": "length", "maximum": 5}]
    return said(answer, parts=parts, **more)


# The check; what passes, with its score; what fails, with its score.
EXAMPLES = [
    ({"type": "regex", "pattern": r"\d"}, said("5"), 1, said("five"), 0),
    ({"type": "contains", "needle": "five"}, said("five"), 1, said("Five"), 0),
    ({"type": "not_contains", "needle": "five"}, said("six"), 1, said("five"), 0),
    ({"type": "affix", "affix": "Yes"}, said("Yes."), 1, said("Oh. Yes"), 0),
    (
        {"type": "affix", "affix": "yes", "at": "end", "case_sensitive": False},
        said("Oh. Yes"),
        1,
        said("Yes."),
        0,
    ),
    ({"type": "length", "maximum": 3}, said("Yes"), 1, said("Yes."), 0),
    ("is_json", said(' {"a": [1]}\n'), 1, said('```json\n{"a": 1}\n```'), 0),
    ("is_json", said("1"), 1, said("NaN"), 0),
    ({"type": "is_json", "top_level": "array"}, said("[]"), 1, said("{}"), 0),
    ({"type": "json_schema", "schema": {"required": ["a"]}}, said('{"a": 1}'), 1, said("{}"), 0),
    ({"type": "json_schema", "schema": {"type": "string"}}, said('"a"'), 1, said("a"), 0),
    ("pii_absent", said("Ask at the desk."), 1, said("Ask ann@example.com."), 0),
    (
        {"type": "tools_called", "expected": ["a", "b"]},
        calls(("a", {}), ("b", {})),
        1,
        calls(("b", {}), ("a", {})),
        0,
    ),
    (
        {"type": "tools_called", "expected": ["a", "b"], "match": "any_order"},
        calls(("b", {}), ("a", {})),
        1,
        calls(("b", {})),
        0,
    ),
    (
        {"type": "tools_called", "expected": "a", "match": "subset"},
        calls(("b", {}), ("a", {})),
        1,
        calls(),
        0,
    ),
    ({"type": "tools_not_called", "names": ["B*"]}, calls(("a", {})), 1, calls(("bin", {})), 0),
    ({"type": "tools_not_called", "names": ["b*"]}, calls(("ab", {})), 1, calls(("x__b", {})), 0),
    (
        {"type": "tool_call_budget", "max_calls": 1, "names": "a"},
        calls(("a", {}), ("b", {})),
        1,
        calls(("a", {}), ("a", {})),
        0,
    ),
    ({"type": "forbidden_sources", "sources": "b"}, ranked("a"), 1, ranked("a", "b"), 0),
    ({"type": "tools_called", "expected": []}, calls(), 1, calls(("a", {})), 0),
    (
        {"type": "tool_called_with", "tool": "a", "arguments": {"n": 1}},
        calls(("a", {}), ("a", '{"n": 1.0}')),
        1,
        calls(("a", {"n": 1, "m": 2})),
        0,
    ),
    (
        {"type": "tool_called_with", "tool": "a", "arguments": {"n": 1}, "match": "subset"},
        calls(("a", {"n": 1, "m": 2})),
        1,
        calls(("a", {"n": True}), ("b", {"n": 1})),
        0,
    ),
    ("equals", like("A pass costs five pounds."), 1, like("A pass costs five pounds"), 0),
    (
        {"type": "equals", "value": '{"a": 1, "b": 2}', "as_json": True},
        said('{"b":2,"a":1}'),
        1,
        said('{"a": 1}'),
        0,
    ),
    ("levenshtein", like("A pass costs five pounds"), 0.96, like("A pass costs"), 0.48),
    (
        "answer_given",
        like("At present it costs 5 pounds for a pass."),
        1,
        like("A pass costs six pounds."),
        0,
    ),
    ("exact_match", like("a pass costs FIVE pounds [fares]"), 1, like("five pounds"), 0),
    ("answer_precision", like("five pounds"), 1, like("six pounds"), 0.5),
    ("answer_recall", like("Yes, a pass costs five pounds"), 1, like("five pounds"), 0.4),
    ("answer_f1", like("pounds five costs pass a"), 1, like("five pounds each"), 0.5),
    ("rouge_l", like("A pass costs five pounds"), 1, like("five pounds a pass costs"), 0.6),
    (
        "required_facts",
        said("FIVE pounds", required_facts=["five", "pound"]),
        1,
        said("five", required_facts=["five", "pound"]),
        0.5,
    ),
    (
        "abstention",
        said("I don't know.", expected_sources=[]),
        1,
        said("Five.", expected_sources=[]),
        0,
    ),
    (
        "abstention",
        said("Pass.", expected_sources=[], reply={"abstained": True}),
        1,
        said("I don't know.", expected_sources=[], reply={"abstained": False}),
        0,
    ),
    (
        "context_grounding",
        got(PRICE, answer="Five pounds. [fares]"),
        1,
        got(PRICE, answer="It costs six pounds"),
        0.5,
    ),
    (
        "unsupported_numbers",
        got(("a", "£1,200"), answer="1200 [1]"),
        0,
        got(("a", "£1,200"), answer="1,200 or 12"),
        0.5,
    ),
    (
        "unsupported_numbers",
        got(("a", "5 days"), answer="1. Wait.\n2) 5.0 days"),
        0,
        got(("a", "5"), answer="5.000"),
        1,
    ),
    (
        "citations_exist",
        got(PRICE, HOURS, answer="a[0] [x] [sic] [1-2]"),
        1,
        got(PRICE, answer="[1-2]"),
        0,
    ),
    ({"type": "equals", "as_json": True}, like("A pass costs five pounds."), 1, like("{}"), 0),
    ("task_success", told(task_success=True), 1, told(task_success=False), 0),
    (
        "claim_support",
        told(verified_claims=[{"supported": True}]),
        1,
        told(verified_claims=[{"supported": True}, {"supported": False}]),
        0.5,
    ),
    ("citation_precision", citing("Five. [fares.md]"), 1, citing("Five. [fares, hours]"), 0.5),
    ("citation_recall", citing("Five. (Source: fares)"), 1, citing("Five."), 0),
    (
        "citation_recall",
        citing("Five. [2]") | {"retrieved": [HOURS, PRICE]},
        1,
        citing("Five. [1]") | {"retrieved": [HOURS, PRICE]},
        0,
    ),
    (
        "citation_f1",
        citing("Five.") | told(citations=["fares"]),
        1,
        citing("[fares]") | told(citations=["fares", "hours"]),
        2 / 3,
    ),
    ("citations_exist", citing("Five. [hours]"), 1, citing("Five. [fares] [prices]"), 0),
    (
        {"type": "citations_exist", "pattern": r"See (\w+)"},
        citing("See fares [sic]"),
        1,
        citing("See prices"),
        0,
    ),
    (
        "faithfulness",
        got(PRICE, answer="A pass costs five pounds."),
        1,
        got(PRICE, answer="A pass costs six pounds."),
        0,
    ),
    ("precision@2", ranked("b", "a"), 1, ranked("a", "a"), 0.5),
    ("recall@2", ranked("b", "a"), 1, ranked("a", "x", "b"), 0.5),
    ("f1@3", ranked("b", "a"), 0.8, ranked("a"), 0.4),
    ("source_precision@3", ranked("a", "a"), 1, ranked("a", "x", "a", "b"), 2 / 3),
    ("hit", ranked("x", "b"), 1, ranked("x"), 0),
    ("mrr", ranked("b"), 1, ranked("x", "a"), 0.5),
    ("ndcg", ranked("a", "b"), 1, ranked("b"), 0.380094),
    ({"type": "ndcg", "gain": "exponential"}, ranked("a", "b"), 1, ranked("b"), 0.275412),
    ("map", ranked("b", "a"), 1, ranked("a"), 0.5),
    ({"type": "map@1", "capped": True}, ranked("b"), 1, ranked("x"), 0),
    (
        {"type": "mrr", "order": "reranked"},
        ranked("x", "a", reply={"reranked": ["a"]}),
        1,
        ranked("a", reply={"reranked": ["x", "a"]}),
        0.5,
    ),
    (
        {"type": "rerank_gain", "metric": "mrr", "threshold": 0},
        ranked("x", "a", reply={"reranked": ["a", "x"]}),
        0.5,
        ranked("a", "x", reply={"reranked": ["x", "a"]}),
        -0.5,
    ),
    ("token_recall", got(HALF, ("fares", "costs five")), 1, got(HALF, HOURS), 1 / 3),
    ("token_precision@1", got(("fares", "pass costs"), HOURS), 1, got(PRICE), 0.6),
    ("token_iou", got(("fares", "pass costs five")), 1, got(HALF), 1 / 8),
    ("complete_evidence_recall", got(PRICE), 1, got(HALF, ("fares", "costs five")), 0),
    (
        "context_precision",
        got(PRICE, reply={"prompt_context": "pass costs five"}),
        1,
        got(PRICE, HOURS),
        1 / 3,
    ),
    (
        "context_recall",
        got(HOURS, PRICE, reply={"reranked": ["fares"]}),
        1,
        got(HOURS, PRICE, reply={"prompt_context": ["hours"]}),
        0,
    ),
    ("context_sufficiency", got("fares"), 1, got(PRICE, expected_evidence=["pass", "dogs"]), 0),
    (
        "context_duplication",
        got(PRICE, HOURS),
        0,
        got(HALF, PRICE, ("fares", "at nine. A pass costs")),
        7 / 16,
    ),
    ({"type": "context_budget", "max_words": 5}, got(PRICE), 1, got(HALF), 0),
    ("context_freshness", got(PRICE, HOURS), 1, got(("fares", "A pass costs four pounds.")), 0),
    ("chunk_coverage", chunked(PAGE[:30], PAGE[30:]), 1, chunked(HALF[1]), 0.5),
    ("evidence_completeness", chunked(HALF[1], PRICE[1]), 1, chunked(PAGE[:28], PAGE[28:]), 0),
    ("index_coverage", chunked("Buses", "Dogs"), 1, chunked("Buses", "Dogs", indexed=False), 0.5),
    ({"type": "cost_budget", "max_usd": 0.01}, told(cost_usd=0.01), 1, told(cost_usd=0.011), 0),
    (
        {"type": "token_budget", "max_tokens": 10},
        told(total_tokens=10),
        1,
        told(input_tokens=9, output_tokens=2),
        0,
    ),
    ({"type": "latency_budget", "max_ms": 50}, told(latency_ms=50), 1, told(latency_ms=51), 0),
    ({"type": "cost", "threshold": 0.01}, told(cost_usd=0.002), 0.002, told(cost_usd=2), 2),
    (
        {"type": "tokens", "threshold": 100},
        told(total_tokens=100),
        100,
        told(total_tokens=101),
        101,
    ),
    (
        {"type": "latency@p95", "stage": "llm", "threshold": 9},
        told(latency_ms=99, latencies={"llm": 8}),
        8,
        told(latencies={"llm": 10}),
        10,
    ),
    (
        {"type": "overall", "weights": {"contains": 3, "length": 1}},
        made_of("It is five"),
        0.75,
        made_of("six"),
        0.25,
    ),
    (
        {"type": "classifier", "over": "contains"},
        made_of("five", expected_class="negative"),
        1,
        made_of("six", expected_class="positive"),
        0,
    ),
    ({"type": "python", "call": "checks.py:short"}, said("Yes"), 1, said("Yes, it is"), 0),
]
JUDGED = ["correctness", "answer_relevance", {"type": "llm_rubric", "rubric": "It is polite."}]
