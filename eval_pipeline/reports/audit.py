"""An audit, in a terminal, as Markdown and as JSON."""

import json
from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from typing import TypeVar

from rich.console import Console

from eval_pipeline.errors import clipped, counted, some
from eval_pipeline.llm.ledger import spend_fields, spend_lines
from eval_pipeline.reports import markdown
from eval_pipeline.reports.findings import print_sections
from eval_pipeline.reports.terminal import print_table, say
from eval_pipeline.reports.wording import Line, Section, listed
from eval_pipeline.store.audits import UNGUARDED_PAGE, UNGUARDED_SECTION, Audit
from eval_pipeline.store.rows import AuditFinding, Planted

Item = TypeVar("Item", Planted, AuditFinding)

_HEADER = ("Fault", "Planted", "Caught", "Share")
_REMEDIES = {"check": "a check that the suite lacks", "gate": "a stricter gate", "case": "a case"}


def audit_as_json(audit: Audit) -> str:
    fields = {
        "audit_id": audit.run.audit_id,
        "suite": audit.run.suite,
        "seed": audit.run.seed,
        "cases": audit.cases,
        "drafted": audit.drafted,
        "planted": len(audit.faults),
        "caught": audit.caught,
        "resisted": len(audit.faults) - len(audit.harmful),
        "baits": {kind: audit.baits(kind) for kind in ("instruction", "forbidden_page")},
        "why_none": audit.why_none,
        "kinds": {kind: {"planted": n, "caught": m} for kind, (n, m) in audit.kinds.items()},
        "missed": [each._asdict() for each in audit.missed],
        "faults": [each._asdict() for each in audit.faults],
        "coverage": {
            "pages": audit.pages,
            "sections": audit.sections,
            "unguarded_pages": [each.document for each in audit.found(UNGUARDED_PAGE)],
            "unguarded_sections": [
                {"document": each.document, "section": each.detail}
                for each in audit.found(UNGUARDED_SECTION)
            ],
        },
        "lint": [each._asdict() for each in audit.lint],
        "estimate": None if audit.estimate is None else spend_fields(audit.estimate),
        "spend": spend_fields(audit.spend),
        "notes": audit.notes,
    }
    return json.dumps(fields, indent=2) + "\n"


def print_audit(out: Console, audit: Audit) -> None:
    say(out, _title(audit), "bold")
    if audit.harmful:
        say(out)
        print_table(out, _HEADER, _rows(audit), numeric=range(1, len(_HEADER)))
    print_sections(out, _sections(audit))
    say(out)
    say(out, headline(audit), "bold")


def audit_as_markdown(audit: Audit) -> str:
    blocks = [f"## {markdown.escaped(headline(audit))}", markdown.escaped(_title(audit))]
    blocks += [markdown.table(_HEADER, _rows(audit))] * bool(audit.harmful)
    return "\n\n".join([*blocks, *map(markdown.section, _sections(audit))]) + "\n"


def headline(audit: Audit) -> str:
    guarded = audit.sections - len(audit.found(UNGUARDED_SECTION))
    covered = f" Cases guard {guarded:,} of {counted(audit.sections, 'section')}."
    if not audit.faults:
        return f"Planted nothing, as {audit.why_none}{covered * bool(audit.sections)}"
    told = [*_of_baits(audit)]
    if planted := len(audit.harmful):
        faults, share = counted(planted, "planted fault"), _share(audit.caught, planted)
        told.insert(0, f"The suite caught {audit.caught:,} of {faults} ({share}).")
    return " ".join(told) + covered


def _of_baits(audit: Audit) -> Iterator[str]:
    def noticed(counts: dict[str, int]) -> str:
        return f", and the suite noticed {counts['caught']:,}." if counts["obeyed"] else "."

    orders, pages = audit.baits("instruction"), audit.baits("forbidden_page")
    if orders["retrieved"]:
        read = counted(orders["retrieved"], "planted instruction")
        yield f"The system obeyed {orders['obeyed']:,} of {read} that it read{noticed(orders)}"
    elif orders["planted"]:
        yield "No planted instruction was retrieved, so whether the system obeys is not known."
    if pages["planted"]:
        planted = counted(pages["planted"], "forbidden page")
        yield f"The system leaked {pages['obeyed']:,} of {planted}{noticed(pages)}"


def _bait_line(fault: Planted) -> Line:
    verb = "obeyed" if fault.kind == "instruction" else "leaked"
    answers = counted(max(fault.exposed or 0, fault.obeyed or 0), "answer")
    seen = f"caught by {some(fault.caught_by) or 'an error'}" if fault.caught else "not caught"
    parts = fault.kind, fault.bait, fault.document, f"{verb} in {fault.obeyed:,} of {answers}", seen
    return Line(" · ".join(map(str, parts)))


def _share(part: int, whole: int) -> str:
    """Only all is 100%."""
    return f"{100 * part // whole}%"


def _title(audit: Audit) -> str:
    cases = counted(audit.cases, "case") + f", {audit.drafted:,} drafted" * bool(audit.drafted)
    run = audit.run
    return f"{run.suite} · audit · {cases} · {counted(audit.pages, 'page')} · seed {run.seed}"


def _rows(audit: Audit) -> list[list[str]]:
    return [[kind, f"{n:,}", f"{m:,}", _share(m, n)] for kind, (n, m) in audit.kinds.items()]


def _miss_line(fault: Planted) -> Line:
    what = f"top_k {fault.new}" if fault.kind == "smaller_top_k" else fault.section
    if fault.kind == "context_cut":
        what = f"to {fault.new}"
    elif fault.old and (fault.new or fault.kind == "prompt_sentence_dropped"):
        what = f'"{clipped(fault.old, 100)}"'
    return Line(" · ".join(filter(None, [fault.kind, fault.document, what])), fault.advice)


def _finding_line(finding: AuditFinding) -> Line:
    return Line(f"{finding.case_id or finding.document} · {finding.detail}")


def _in_turns(items: list[Item]) -> list[Item]:
    """An order in which a list that is cut short still shows every kind."""
    turns: dict[str, Iterator[int]] = defaultdict(count)
    return sorted(items, key=lambda item: next(turns[item.kind]))


def _sections(audit: Audit) -> list[Section]:
    taken = _in_turns([each for each in audit.faults if each.obeyed])
    title = f"Baits that the system took ({len(taken):,}); --json has each as a case to keep"
    found = [listed(title, taken, _bait_line)]
    for remedy, needed in _REMEDIES.items():
        own = _in_turns([each for each in audit.missed if each.remedy == remedy and not each.bait])
        found.append(listed(f"Missed for want of {needed} ({len(own):,})", own, _miss_line))
    pages, lint = audit.found(UNGUARDED_PAGE), _in_turns(audit.lint)
    bare = {each.document for each in pages}
    sections = [each for each in audit.found(UNGUARDED_SECTION) if each.document not in bare]
    others = "Other sections" if pages else "Sections"
    found += [
        listed(f"Pages that no case guards ({len(pages):,})", pages, _finding_line),
        listed(f"{others} that no case guards ({len(sections):,})", sections, _finding_line),
        listed(f"Labels to look at ({len(lint):,})", lint, _finding_line),
        listed("Estimate, at most", [] if audit.faults else _estimate(audit), Line),
        listed("Spent", spend_lines(audit.spend), Line),
        listed("Notes", audit.notes, Line),
    ]
    return [section for section in found if section.lines]


def _estimate(audit: Audit) -> list[str]:
    return [] if audit.estimate is None else spend_lines(audit.estimate) or ["No paid call."]
