"""The report files of a run, and the two formats that only files have: CSV and JUnit XML."""

import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from xml.etree import ElementTree as ET

from eval_pipeline.datasets.history import transcript
from eval_pipeline.errors import InputError, clipped
from eval_pipeline.files.text import shown
from eval_pipeline.files.writing import write_atomically
from eval_pipeline.reports import wording
from eval_pipeline.reports.html.page import html_report
from eval_pipeline.reports.json import as_json
from eval_pipeline.reports.markdown import LONGEST_ANSWER, summary
from eval_pipeline.reports.next_steps import NextSteps
from eval_pipeline.reports.report import Report
from eval_pipeline.reports.result import Result
from eval_pipeline.reports.rows import as_csv
from eval_pipeline.reports.sheets import Mark
from eval_pipeline.reports.summary import Summary
from eval_pipeline.runtime.redaction import shown_text
from eval_pipeline.store.export import export_run
from eval_pipeline.store.lookup import find_run, reference_of
from eval_pipeline.store.record import Record
from eval_pipeline.suite.locating import with_suite
from eval_pipeline.suite.model import Suite

_COLUMNS = (
    *("run_id", "case_id", "check_name", "state", "score", "baseline", "passed", "reason"),
    *("tags", "question", "answer", "baseline_answer", "history", "drafted_by"),
    *("known_failure", "partial"),
)

_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_COUNTED = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def csv_report(report: Report) -> str:
    rows = []
    for sheet in report.sheets:
        history = transcript(sheet.history) or None
        more = sheet.drafted_by, sheet.known_failure, report.result.comparison.partial
        case = ", ".join(sheet.tags), sheet.question, *reversed(sheet.answers), history, *more
        rows += [(report.result.run.run_id, sheet.case_id, *mark, *case) for mark in sheet.marks]
    return as_csv(_COLUMNS, rows)


def junit_report(report: Report) -> str:
    """The XML has a failure or an error only where the gate has."""
    run, comparison = report.result.run, report.result.comparison
    root = ET.Element("testsuites", name=run.suite)
    started = f"{run.started_at:%Y-%m-%dT%H:%M:%S}"

    def group(name: str) -> ET.Element:
        return ET.SubElement(root, "testsuite", name=f"{run.suite}.{name}", timestamp=started)

    whole, checks = group("(run)"), {check.name: group(check.name) for check in comparison.checks}
    summary = Summary.of(report.result)
    facts = {"verdict": summary.verdict, "headline": summary.headline, **summary.counts._asdict()}
    _properties(whole, facts | {"partial": str(comparison.partial).lower()})
    if comparison.partial:  # Few viewers show properties, and all show a test that was skipped.
        _outcome(_test(whole, "the other cases"), "skipped", "This run is partial.")
    judged = _test(whole, "everything could be judged")
    if doubts := [with_suite(each, run.suite_file) for each in comparison.unjudged]:
        _outcome(judged, "error", doubts[0], "\n".join(doubts))

    worse: dict[tuple[str, str | None], list[wording.Line]] = {}
    for row in comparison.regressions:
        worse.setdefault(row.key, []).append(wording.regression_line(row))
    for name, parent in checks.items():
        _fail(_test(parent, "(mean)"), worse.get((name, None), []))
    for sheet in report.sheets:
        for mark in sheet.marks:
            test = _test(checks[mark.check_name], sheet.case_id)
            if sheet.drafted_by:
                _properties(test, {"drafted_by": sheet.drafted_by})
            if lines := worse.get((mark.check_name, sheet.case_id)):
                quoted = sheet.exchange(LONGEST_ANSWER) if report.quotable(sheet) else ()
                _fail(test, [*lines, *(wording.Line(": ".join(each)) for each in quoted)])
            elif sheet.state == "known" and mark.state not in ("fine", "better"):
                _outcome(test, "skipped", f"known failure: {sheet.known_failure or mark.state}")
            else:
                _describe(test, mark, gates=bool(comparison.unjudged))

    for parent in (root, *root):
        for attribute, tag in _COUNTED.items():
            parent.set(attribute, str(sum(1 for _ in parent.iter(tag))))
    ET.indent(root)
    text = _NOT_IN_XML.sub(lambda found: ascii(found[0])[1:-1], ET.tostring(root, "unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'


def _test(parent: ET.Element, name: str) -> ET.Element:
    return ET.SubElement(parent, "testcase", classname=parent.attrib["name"], name=name)


def _properties(parent: ET.Element, values: Mapping[str, object]) -> None:
    properties = ET.SubElement(parent, "properties")
    for name, value in values.items():
        ET.SubElement(properties, "property", name=name, value=f"{value}")


def _outcome(test: ET.Element, tag: str, message: str, text: str | None = None) -> None:
    ET.SubElement(test, tag, message=clipped(message, 300)).text = text


def _fail(test: ET.Element, lines: list[wording.Line]) -> None:
    if lines:
        parts = (part for line in lines for part in (line.text, line.detail) if part)
        _outcome(test, "failure", lines[0].text, "\n".join(parts))


def _describe(test: ET.Element, mark: Mark, *, gates: bool) -> None:
    if mark.state == "error" and gates:
        _outcome(test, "error", mark.reason or "error", mark.reason)
    elif mark.state in ("error", "unscored", "skipped"):
        _outcome(test, "skipped", ": ".join(filter(None, [mark.state, mark.reason])))
    elif mark.state in ("flaky", "worse", "failing", "miss"):
        said = f"{mark.state}, at {wording.number(mark.score)}, but no regression of its own."
        ET.SubElement(test, "system-out").text = f"{said} {mark.reason or ''}".strip()


FORMATS: dict[str, Callable[[Report], str]] = {
    "json": lambda report: as_json(report.result),
    "md": lambda report: summary(report.result, report.worst, [*NextSteps(report)]),
    "html": html_report,
    "csv": csv_report,
    "junit": junit_report,
}


def suffix(format: str) -> str:
    return ".xml" if format == "junit" else f".{format}"


def file_name(format: str) -> str:
    return f"report{suffix(format)}"


def rendered(report: Report, format: str) -> bytes:
    return shown_text(FORMATS[format](report)).encode(errors="replace")


def write_file(path: Path, data: bytes) -> None:
    try:
        write_atomically(path, data)
    except OSError as error:
        raise InputError(f"{shown(path)}: cannot write there ({error.strerror}).") from error


def write_reports(report: Report, folder: Path, formats: Iterable[str] = FORMATS) -> None:
    for format in formats:
        write_file(folder / file_name(format), rendered(report, format))


def write_output(suite: Suite, result: Result, folder: Path) -> None:
    """Every report, and the run itself for `promote --from`."""
    record = find_run(suite, result.run.run_id)
    report = Report(suite, result, record, reference_of(suite, record), is_exported=True)
    write_reports(report, folder)
    export_run(report.store, result.run, folder)


def keep_reports(suite: Suite, result: Result, record: Record, baseline: Record | None) -> Report:
    """The page holds every answer, so the store keeps it only where someone will want to look."""
    formats = ["json", "md", *["html"] * (result.comparison.verdict != "pass")]
    report = Report(suite, result, record, baseline)
    write_reports(report, report.store.report_folder(record.run), formats)
    return report
