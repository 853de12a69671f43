"""The table of a sweep, and what follows from it, for the terminal, Markdown and JSON."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import yaml
from rich.console import Console

from eval_pipeline.errors import clipped, counted, figure, some
from eval_pipeline.gate.standings import Candidate, Standings
from eval_pipeline.llm.ledger import Role, Spend, spend_fields, spend_lines
from eval_pipeline.reports import markdown, wording
from eval_pipeline.reports.findings import print_section, print_sections
from eval_pipeline.reports.summary import amount, change
from eval_pipeline.reports.terminal import print_table, say
from eval_pipeline.reports.wording import Line, Section
from eval_pipeline.store.tables import CASES
from eval_pipeline.suite.settings import label_of, shown_value

NOTABLE_RISE = 1.1
NOTABLE_MS = 5
_KINDS_OF_COLUMN = ("first", "setting", "choice", "price", "check", "last")


class Board(NamedTuple):
    """All that any format says of the standings."""

    standings: Standings
    spend: Mapping[Role, Spend] = {}

    @property
    def rows(self) -> list[Candidate]:
        """The present suite comes first, and only once."""
        found = self.standings
        others = (each for each in found.candidates if each.record is not found.present.record)
        return [found.present, *others]

    @property
    def is_priced(self) -> bool:
        return any(each.cost_usd for each in self.rows)

    def number(self, candidate: Candidate) -> str:
        return "now" if candidate is self.standings.present else f"#{self.rows.index(candidate)}"

    def name(self, candidate: Candidate) -> str:
        told = [label_of(candidate.settings), some([*candidate.differs_in], 3)]
        return f"{self.number(candidate)} ({'; '.join(filter(None, told)) or 'no other input'})"

    @property
    def title(self) -> str:
        found, record = self.standings, self.standings.present.record
        assert record is not None
        parts = [
            record.run.suite,
            *[f"sweep {(found.experiment or '')[:8]}"] * bool(found.experiment),
        ]
        parts += [counted(len(found.candidates), "candidate"), counted(found.cases, "case")]
        if drafted := sum(bool(row.drafted_by) for row in record[CASES]):
            parts.append(f"{drafted:,} drafted")
        return " · ".join([*parts, f"by {found.by.check_name}"])

    @property
    def headline(self) -> str:
        found, name = self.standings, self.standings.by.check_name
        if (winner := found.winner) and winner.lead:
            fallen = some([*dict.fromkeys(each.check_name for each in winner.regressions)], 3)
            but = f" But it has {counted(len(winner.regressions), 'regression')}, in {fallen}."
            return (
                f"Winner: {self.name(winner)}. Its {name} is better by {figure(winner.gain)}, "
                f"which is more than the luck of the choice (p = {winner.lead.p_ahead:.2g})."
            ) + but * bool(fallen)
        if found.present.reason:
            return f"No winner: the present suite could not be judged. {found.present.reason}"
        if not found.cases:
            return f"No winner: {name} scored no case of the present suite. Choose with --by."
        if not (leader := found.leader):
            return (
                f"No winner: none that could be judged has a better {name} than the present suite."
            )
        return (
            f"No winner: {self.name(leader)} leads in {name} by {figure(leader.gain)}, which may "
            f"be luck. If that lead is real, about {found.cases_to_tell:,} cases would show it."
        )

    @property
    def table(self) -> list[list[str]]:
        """The header, then a row for each. A column with nothing in it is left out."""
        cells = [self._cells(each) for each in self.rows]
        columns = [*dict.fromkeys(key for row in cells for key in row if row[key])]
        columns.sort(key=lambda key: _KINDS_OF_COLUMN.index(key[0]))
        return [[key[1] for key in columns], *([row.get(k, "") for k in columns] for row in cells)]

    def _cells(self, each: Candidate) -> dict[tuple[str, str], str]:
        found, keys = self.standings, self.standings.present.settings
        marks = " winner" * (each is found.winner) + " !" * bool(each.reason)
        row = {("first", ""): self.number(each) + marks}
        for key in keys:
            row["setting", key.removeprefix("target.")] = clipped(
                shown_value(each.settings[key]), 40
            )
        checks = each.comparison.checks if each.comparison else []
        now = found.present.comparison
        scored = {check.name: check.scored for check in now.checks} if now else {}
        for check in checks:
            moved, kind = change(check), "choice" if check.name == found.by.check_name else "check"
            told = [amount(check.value, check)]
            told += [moved] * (moved not in "0" and check.value is not None)
            if check.scored < (whole := scored.get(check.name, 0)):
                told.append(f"[{check.scored:,} of {whole:,} scored]")
            row[kind, check.name] = " ".join(told)
        cost, latency = each.cost_usd, each.latency_ms
        unknown = "unknown" if each.record and self.is_priced else ""
        row["price", "Cost"] = unknown if cost is None else f"${wording.number(cost)}"
        row["price", "Latency"] = "" if latency is None else f"{latency:,.{int(latency < 10)}f} ms"
        return row | {("last", "Run"): (each.run_id or "")[:8]}

    @property
    def legend(self) -> str:
        sure = f"{100 * (1 - self.standings.alpha):g}%"
        return (
            f"Each mean has its change from now, with a {sure} interval that does not allow for "
            "choosing. Cost is the mean for one answer, and latency the median."
        )

    @property
    def sections(self) -> list[Section]:
        found = self.standings
        alike = [self.name(each) for each in found.alike]
        others = "the winner" if found.winner else "the present suite"
        listed = {
            "The winner makes worse": [*self.worse()]
            or ["Nothing that is measured."] * bool(found.winner),
            f"Cannot be told apart from {others}": alike,
            "Left out of the choice": [
                f"{self.name(c)}: {c.reason}" for c in self.rows if c.reason
            ],
            "Spent": spend_lines(self.spend),
            "Notes": self.notes,
        }
        return [Section(title, [*map(Line, lines)]) for title, lines in listed.items() if lines]

    def worse(self) -> Iterator[str]:
        winner, present = self.standings.winner, self.standings.present
        if not (winner and (found := winner.comparison)):
            return
        for check in (check for check in found.checks if check.losses):
            before = check.baseline or 0
            means = wording.fall(before, before + (check.delta or 0))
            way = "worse too" if (check.delta or 0) * check.weight < 0 else "no worse"
            ids = [m.case_id for m in found.moved if m.check_name == check.name and m.gain < 0]
            cases = f"{counted(check.losses, 'case')} ({some(ids, 3)})"
            yield f"{check.name}: {cases}. Its mean is {way} ({means})"
        for told, ids in (("No longer scored", found.unscored), ("Errored", found.errored)):
            if ids := sorted({*ids}):
                yield f"{told}: {counted(len(ids), 'case')} ({some(ids, 3)})"
        cost, then = winner.cost_usd, present.cost_usd
        if (cost is None) != (then is None) and (cost or then):
            sides = ("unknown" if e is None else f"${wording.number(e)}" for e in (then, cost))
            yield f"Perhaps the cost: {' → '.join(sides)} for an answer"
        elif cost and then is not None and cost > then * NOTABLE_RISE:
            yield f"Cost: ${wording.number(then)} → ${wording.number(cost)} for an answer"
        latency, was = winner.latency_ms, present.latency_ms
        if latency and was is not None and latency > max(was * NOTABLE_RISE, was + NOTABLE_MS):
            yield f"Latency: {was:,.0f} ms → {latency:,.0f} ms"

    @property
    def notes(self) -> list[str]:
        found, record = self.standings, self.standings.present.record
        notes = [*found.notes]
        if record and (probes := sum(row.drafted_by == "probe" for row in record[CASES])):
            notes.append(
                f"The suite has {counted(probes, 'probe')}, which use the pages' own words and so "
                "favour word search. Do not choose a retriever, an embedding or a reranker by them."
            )
        if unlike := [self.name(each) for each in self.rows if each.differs_in]:
            notes.append(f"These differ from now in more than --set: {some(unlike)}.")
        return notes

    @property
    def paste(self) -> str | None:
        """The lines of the suite file that make the winner the present suite, if any can."""
        winner, present = self.standings.winner, self.standings.present
        if not winner or winner.differs_in:
            return None
        own = {key: v for key, v in winner.settings.items() if v != present.settings[key]}
        nested: dict[str, Any] = {}
        for key, value in (self.standings.shared | own).items():
            *steps, last = key.split(".")
            within = nested
            for step in steps:
                if not isinstance(within.get(step), dict):
                    within[step] = {"model": within[step]} if within.get(step) else {}
                within = within[step]
            within[last] = value
        return yaml.safe_dump(nested, sort_keys=False, allow_unicode=True) if nested else None


def print_board(out: Console, board: Board) -> None:
    say(out, board.title, "bold")
    header, *rows = board.table
    first = 1 + len(board.standings.present.settings)
    # Columns that do not fit the terminal go on in a further table.
    widths = [max(map(len, column)) + 2 for column in zip(header, *rows, strict=True)]
    pages = [[*range(first)]]
    for at in range(first, len(header)):
        if sum(widths[each] for each in (*pages[-1], at)) > out.width and len(pages[-1]) > 1:
            pages.append([0])
        pages[-1].append(at)
    for page in pages:
        say(out)
        print_table(out, [header[at] for at in page], ([r[at] for at in page] for r in rows), ())
    say(out, board.legend, "dim")
    print_sections(out, board.sections)
    if board.paste:
        print_section(out, Section("To adopt it, put in the suite", []))
        for line in board.paste.splitlines():
            say(out, line)
    say(out)
    say(out, board.headline, "bold green" if board.standings.winner else "bold")


def board_as_markdown(board: Board) -> str:
    header, *rows = board.table
    blocks = [f"## {markdown.escaped(board.headline, 2000)}", markdown.escaped(board.title)]
    blocks += [markdown.table(header, rows), markdown.escaped(board.legend)]
    blocks += map(markdown.section, board.sections)
    if board.paste:
        blocks += [
            "### To adopt it, put in the suite",
            "".join(f"    {line}\n" for line in board.paste.splitlines()),
        ]
    return "\n\n".join(blocks)


def board_as_json(board: Board) -> str:
    found = board.standings

    def fields(each: Candidate) -> dict[str, Any]:
        checks = each.comparison.checks if each.comparison else []
        compared = [check for check in checks if check.compared and check.value is not None]
        return {
            "run_id": each.run_id,
            "settings": each.settings,
            "metrics": {check.name: check.value for check in checks},
            "deltas": {check.name: check.delta for check in compared},
            "intervals": {check.name: check.interval for check in compared},
            "p_value": each.lead and each.lead.p_ahead,
            "cost_usd": each.cost_usd,
            "latency_ms": each.latency_ms,
            "reason": each.reason,
        }

    extras = {"worse": [*board.worse()], "paste": board.paste}
    whole = {
        "experiment": found.experiment,
        "by": found.by.check_name,
        "headline": board.headline,
        "present": fields(found.present),
        "candidates": [*map(fields, found.candidates)],
        "winner": fields(found.winner) | extras if found.winner else None,
        "alike": [each.run_id for each in found.alike],
        "cases_to_tell": found.cases_to_tell,
        "spend": spend_fields(board.spend),
        "notes": board.notes,
    }
    return json.dumps(whole, indent=2) + "\n"
