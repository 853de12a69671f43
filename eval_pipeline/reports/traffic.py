"""An overview of traffic: in a terminal, as JSON, as a page and as a message."""

import json
from collections.abc import Sequence
from functools import partial
from typing import Any

from rich.console import Console

from eval_pipeline.errors import clipped, counted, figure
from eval_pipeline.llm.ledger import spend_fields, spend_lines
from eval_pipeline.reports import chat
from eval_pipeline.reports.html import charts
from eval_pipeline.reports.html.rendering import rendered_page
from eval_pipeline.reports.terminal import print_table, say
from eval_pipeline.traffic.alerts import Alert
from eval_pipeline.traffic.days import RATES, Day
from eval_pipeline.traffic.gaps import Gap
from eval_pipeline.traffic.overview import Overview

DAYS_PRINTED, TOPICS_PRINTED, TOPICS_ON_A_PAGE = 14, 10, 100
NO_CHANGE = "No version, model or commit to the corpus is known to have changed then."


def _shown(value: float, is_a_rate: bool) -> str:
    if is_a_rate:
        return f"{value:.1%}"
    return f"{value:,.0f}" if value >= 100 else figure(value)


def alert_line(alert: Alert) -> str:
    now, before = (_shown(value, alert.is_a_rate) for value in (alert.value, alert.before))
    since = f", as on each day since {alert.since}" * (alert.since != alert.day)
    if alert.failed:
        turns = f"{alert.failed:,} of {counted(alert.turns, 'turn')}"
        return f"{alert.day}: {alert.metric} must never fail, and failed in {turns}{since}"
    return f"{alert.day}: {alert.metric} {before} → {now} in {counted(alert.turns, 'turn')}{since}"


def change_lines(alert: Alert) -> list[str]:
    return [f"Changed then: {change}" for change in alert.changes] or [NO_CHANGE]


def alert_message(suite: str, alerts: Sequence[Alert]) -> dict[str, object]:
    changes = dict.fromkeys(line for alert in alerts for line in change_lines(alert))
    return chat.message(f"{suite}: traffic got worse.", [*map(alert_line, alerts), *changes])


def headline(found: Overview) -> str:
    alerts = counted(len(found.alerts), "alert") if found.alerts else "No alert"
    return f"{alerts} · {counted(found.turns, 'turn')} on {counted(len(found.days), 'day')}"


def intake_lines(found: Overview) -> list[str]:
    intake = found.intake
    if not intake.files:
        return ["No file is new."]
    told = f"Read {counted(intake.files, 'file')}: {counted(intake.added, 'new turn')}"
    told += f", {intake.updated:,} updated" * bool(intake.updated)
    told += f", {counted(intake.damaged, 'damaged record')}" * bool(intake.damaged)
    hidden = intake.damaged - len(intake.named)
    return [f"{told}.", *intake.named, *[f"… and {hidden:,} more"] * bool(hidden)]


def _series(found: Overview) -> list[tuple[str, bool, list[float | None]]]:
    """Return each measure that some day has: its name, whether it is a rate, and its values."""
    names = [(name, True) for name in RATES] + [(c.check_name, False) for c in found.checks]
    series = []
    for name, is_a_rate in names:
        own = ((day.rates if is_a_rate else day.metrics).get(name) for day in found.days)
        values = [None if each is None else each.value for each in own]
        if any(values) or name == "refused" or (not is_a_rate and 0 in values):
            series.append((name, is_a_rate, values))
    return series


def day_table(found: Overview) -> list[list[str]]:
    """Return the header, and a row for each day."""
    columns = [
        ["day", *(str(day.day) for day in found.days)],
        ["turns", *(f"{day.turns:,}" for day in found.days)],
    ]
    for name, is_a_rate, values in _series(found):
        columns.append([name, *("" if v is None else _shown(v, is_a_rate) for v in values)])
    return [[*row] for row in zip(*columns, strict=True)]


def _topic_line(gap: Gap) -> str:
    nearest = f" · nearest page: {gap.nearest_page}" if gap.nearest_page else ""
    return f"{counted(len(gap.turn_ids), 'turn')} · {gap.meaning}{nearest}"


def _topic_lists(found: Overview) -> list[tuple[str, str, list[Gap]]]:
    return [
        ("gaps", "Gaps", found.gaps.gaps),
        ("unguarded", "Busy topics that no case guards", found.gaps.unguarded),
    ]


def print_traffic(out: Console, found: Overview) -> None:
    for at, line in enumerate(intake_lines(found)):
        say(out, line, "yellow" if at else "")
    if found.days:
        header, *rows = day_table(found)
        say(out)
        print_table(out, header, rows[-DAYS_PRINTED:], range(1, len(header)))
    for _, heading, gaps in (each for each in _topic_lists(found) if each[2]):
        say(out, f"\n{heading}", "bold")
        for gap in gaps[:TOPICS_PRINTED]:
            say(out, f"  {gap.topic} · {_topic_line(gap)}")
            say(out, f"    {clipped(gap.examples[0], 120)}", "dim")
        if hidden := len(gaps[TOPICS_PRINTED:]):
            say(out, f"  … and {hidden:,} more", "dim")
    say(out)
    for line in (*spend_lines(found.spend), *found.notes):
        say(out, line, "dim")
    for alert in found.alerts:
        say(out, alert_line(alert), "red")
        for line in change_lines(alert):
            say(out, f"  {line}")
    say(out, headline(found), "bold red" if found.alerts else "bold green")


def day_fields(day: Day) -> dict[str, Any]:
    return {
        "day": day.day.isoformat(),
        "turns": day.turns,
        **{name: measure.value for name, measure in day.rates.items()},
        "rated": day.rated,
        "metrics": {name: measure.value for name, measure in day.metrics.items()},
        "scored": {name: measure.size for name, measure in day.metrics.items()},
    }


def traffic_as_json(found: Overview) -> str:
    intake, alerted = found.intake, {alert.day for alert in found.every_alert}
    alerts = ({**alert._asdict(), "message": alert_line(alert)} for alert in found.alerts)
    fields = {
        "turns": found.turns,
        "days": [day_fields(day) | {"alerted": day.day in alerted} for day in found.days],
        **{key: [gap._asdict() for gap in gaps] for key, _, gaps in _topic_lists(found)},
        "alerts": [{k: v for k, v in alert.items() if k != "is_a_rate"} for alert in alerts],
        "read": {"files": intake.files, "added": intake.added, "updated": intake.updated},
        "damaged": {"count": intake.damaged, "records": intake.named},
        "spend": spend_fields(found.spend),
        "notes": [*found.notes],
    }
    return json.dumps(fields, ensure_ascii=False, indent=2, default=str) + "\n"


def traffic_page(found: Overview) -> str:
    days, trends = found.days, []
    alerted = {(alert.metric, alert.day) for alert in found.every_alert}
    units = {check.check_name for check in found.checks if check.unit}
    counts: list[float | None] = [day.turns for day in days]
    for name, is_a_rate, values in [("turns", False, counts), *_series(found)]:
        are_counts = values is counts
        shown = "{:,.0f}".format if are_counts else partial(_shown, is_a_rate=is_a_rate)
        places = [(day.day - days[0].day).days for day in days]
        if line := charts.line(values, name in units, places, from_zero=are_counts):
            ticks = [(y, shown(value)) for y, value in line[0]]
            points = [
                (x, y, days[at].day, shown(value), (name, days[at].day) in alerted)
                for at, x, y, value in line[1]
            ]
            trends.append((name, ticks, points))
    return rendered_page(
        "traffic.html",
        None,
        found=found,
        headline=headline(found),
        alerts=[(alert_line(each), change_lines(each)) for each in reversed(found.every_alert)],
        charts=charts,
        trends=trends,
        table=day_table(found),
        topics=_topic_lists(found),
        topic_line=_topic_line,
        most=TOPICS_ON_A_PAGE,
        notes=[*intake_lines(found), *found.notes],
    )
