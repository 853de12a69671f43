"""What a reader can do about a run, each with its command."""

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from eval_pipeline.datasets.inputs import DOCUMENT, FILE
from eval_pipeline.errors import some
from eval_pipeline.explain.changes import document_sides
from eval_pipeline.explain.explanation import UNEXPLAINED
from eval_pipeline.explain.fixes import Fix
from eval_pipeline.phrases import Phrase, joined
from eval_pipeline.reports.commands import Commands
from eval_pipeline.reports.fixes import outcome, pasted
from eval_pipeline.reports.report import Report

MOST_CASES = 5
"""A command names no more than this."""


class NextStep(NamedTuple):
    text: str
    commands: Sequence[str] = ()


class NextSteps:
    """The steps of one report. A run is named only for a reader who has it in their store."""

    def __init__(self, report: Report) -> None:
        self._report, self._suite = report, report.suite
        self._run, self._found = report.result.run, report.result.comparison
        self._errored = {*self._found.errored} - {*self._found.known_failures}
        self._spelling = Commands(self._suite.address)
        self._path, self._command = self._spelling.path, self._spelling.command
        travels = report.is_exported or os.environ.get("CI", "").lower() not in ("", "0", "false")
        self._reader_has_run = not travels and report.store.folder_of(self._run).exists()

    def _is_promotable(self, ids: Sequence[str]) -> bool:
        is_whole = not self._run.is_experiment and self._run.left_out is None
        return is_whole and self._errored.isdisjoint(ids or self._errored)

    def to_accept(self, ids: Sequence[str]) -> list[str]:
        """The commands that accept these cases, or with none the run."""
        if not self._spelling.exist:
            return []
        if self._reader_has_run and self._is_promotable(ids):
            return [self._command("promote", self._run.run_id[:8], cases=ids)]
        return [self._command("run"), self._command("promote", cases=ids)]

    @property
    def has_any(self) -> bool:
        """An experiment is not the project, and an accepted run or an old baseline is done with."""
        run = self._run
        is_open = self._found.against == run.against and not self._report.result.is_baseline
        return is_open and run.tests_the_project

    def __iter__(self) -> Iterator[NextStep]:
        for step in self._steps() if self.has_any else ():
            yield step if self._spelling.exist else step._replace(commands=())

    def _steps(self) -> Iterator[NextStep]:
        found = self._found
        is_settled = self._report.result.accepted and not self._report.result.left
        if fix := self._best_fix(is_a_decision=False):
            yield self._of_fix(fix)
        if any(row.kind != "floor" for row in found.regressions) and not is_settled:
            yield from self._of_regressions()
        if floors := [row.check_name for row in found.regressions if row.kind == "floor"]:
            text = Phrase(
                "Accepting does not lower a floor. Fix the failing cases of {}, or change the "
                "floor in {}.",
                some(floors),
                self._path(self._suite.file),
            )
            yield NextStep(text)
        if found.unjudged and found.errored:
            text = Phrase("Once the cause of the errors is gone, ask the failed cases again.")
            if self._reader_has_run and not found.partial:
                yield NextStep(text, [self._command("run", "--failed")])
            else:
                yield NextStep(text, [self._command("run", cases=self._named(found.errored))])
        elif found.verdict == "unjudged" and not found.outdated:
            text = Phrase("If what could not be judged is meant, accept the run.")
            yield NextStep(text, self.to_accept(()))
        if again := found.passing_again:
            text = Phrase(
                "Some known failures pass again. Remove known_failure from {}, and accept them.",
                some(again),
            )
            named = again if not self._report.renames_any(again) else []
            yield NextStep(text, [self._command("run"), self._command("promote", cases=named)])
        if found.outdated:
            text = Phrase("Edits have outdated some drafted cases. Redo them.")
            yield NextStep(text, [self._command("draft", "--refresh")])
        if found.verdict == "pass" and not found.baseline_run_id:
            text = Phrase("If these answers are as they should be, make them the baseline.")
            yield NextStep(text, self.to_accept(()))

    def _best_fix(self, *, is_a_decision: bool) -> Fix | None:
        """Once some cases are accepted, a fix that was found before would undo that."""
        result = self._report.result
        fixes = result.fixes.fixes if result.fixes and not result.accepted else ()
        return next((fix for fix in fixes if (fix.evidence == "decision") == is_a_decision), None)

    @property
    def _to_seek_fixes(self) -> list[str]:
        if self._reader_has_run:
            return [self._command("explain", self._run.run_id[:8], "--fix")]
        return [self._command("run", "--fix")]

    def _of_fix(self, fix: Fix) -> NextStep:
        text = joined(" ", [fix.description, outcome(fix)])
        if fix.patch and not pasted(fix):
            return NextStep(text + Phrase(" This gives its patch."), self._to_seek_fixes)
        return NextStep(text, [*filter(None, [pasted(fix)]), *fix.commands, self._command("run")])

    def _named(self, ids: Sequence[str]) -> Sequence[str]:
        """Return the cases if a command can list them, and else none, which stands for all."""
        can_be_typed = len(ids) <= MOST_CASES and all(map(str.isprintable, ids))
        return ids if can_be_typed and not self._report.renames_any(ids) else []

    def _of_regressions(self) -> Iterator[NextStep]:
        found, report = self._found, self._report
        means = {row.check_name for row in found.regressions if row.case_id is None}
        harmed = [row.case_id for row in found.regressions if row.case_id]
        harmed += (m.case_id for m in found.moved if m.gain < 0 and m.check_name in means)
        harmed += found.unscored
        done = {*found.known_failures, *report.result.accepted}
        ids = [id for id in dict.fromkeys(harmed) if id not in done]
        named = self._named(ids)
        again = self._command("run", cases=named)
        if causes := [*dict.fromkeys(self._causes(ids))]:
            removed = (c.input for c in report.result.changes if c.change == "removed")
            gone = {self._place(name) for name in removed if name.startswith((DOCUMENT, FILE))}
            lost, edited = [c for c in causes if c in gone], [c for c in causes if c not in gone]
            work = [Phrase("restore {}", some(lost))] * bool(lost)
            work += [Phrase("fix {}", some(edited))] * bool(edited)
            text = Phrase("If the change was a mistake, {}, and check it.", joined(", ", work))
        else:
            text = Phrase("If the new answers are wrong, fix the system, and check it.")
        if report.result.fixes is None:
            yield NextStep(text, [again])
            text = Phrase("To get a patch that has been tried, ask for a fix.")
            yield NextStep(text, self._to_seek_fixes)
        elif not ((fix := self._best_fix(is_a_decision=False)) and fix.evidence == "verified"):
            yield NextStep(text, [again])
        if not {each.case_id for each in report.sheets if not each.drafted_by}.isdisjoint(ids):
            files = some([*map(self._path, self._suite.case_files)])
            text = Phrase(
                "If the change is right and a case still expects the old answer, update the case "
                "in {}. Then run, and accept it.",
                files,
            )
            # The other cases failed for other reasons, and are not to be accepted with these.
            stale = sorted({label.case_id for label in report.result.stale_labels} & {*ids})
            own = self._named(stale) if stale else named
            then = [self._command("run"), self._command("promote", cases=own)]
            if labels := self._stale_labels({*ids}):
                text = Phrase(
                    "If the change is right, update the stale labels in {}: {}.", files, labels
                )
                if own or len(stale) == len(ids):
                    text += Phrase(" Then run, and accept.")
                else:
                    text, then = text + Phrase(" Then run, to see what is left."), then[:1]
            decision = self._best_fix(is_a_decision=True)
            yield NextStep(text, [*filter(None, [decision and pasted(decision)]), *then])
        if all(row.needs_no_baseline for row in found.regressions):  # No promote excuses those.
            return
        text = Phrase("If the new answers will do, accept them, and commit the baseline.")
        yield NextStep(text, self.to_accept(named))
        if report.is_exported and self._spelling.exist and self._is_promotable(named):
            yield NextStep(
                Phrase(
                    "To accept these very answers with no new run, leave out the first command, "
                    "and add --from with this report's folder to the second."
                )
            )
        yield NextStep(
            Phrase("If the fix must wait, give the case a known_failure, with the reason.")
        )

    def _stale_labels(self, ids: set[str]) -> str:
        """Name each field that is stale in these cases, with the first few of its cases."""
        fields: dict[str, dict[str, None]] = {}
        for label in self._report.result.stale_labels:
            if label.case_id in ids:
                fields.setdefault(label.field, {})[label.case_id] = None
        told = (Phrase("{} of {}", field, some([*own], 3)) for field, own in fields.items())
        return joined("; ", told)

    def _causes(self, ids: Sequence[str]) -> Iterator[str]:
        """Where to fix what harmed these cases, the worst first."""
        result = self._report.result
        regressed = {row.check_name for row in result.comparison.regressions}
        checks = result.explanation.checks if result.explanation else {}
        harms = [
            (check.gain(cause), name, cases)
            for key, check in checks.items()
            for cause in check.causes
            if key in regressed and check.gain(cause) < 0 and (cases := {*cause.cases} & {*ids})
            for name in cause.inputs
            if name != UNEXPLAINED
        ]
        moved = {c.input: document_sides(c)[1] for c in result.changes if c.change == "moved"}
        for _, name, cases in sorted(harms, key=lambda harm: harm[:2]):
            sheets = (each for each in self._report.sheets if each.case_id in cases)
            expected = {page for each in sheets for page in each.expected_sources or ()}
            pages = [page for page in moved.get(name, ()) if page in expected] or moved.get(name)
            yield from map(self._place, [DOCUMENT + page for page in pages] if pages else [name])

    def _place(self, input: str) -> str:
        suite, prompt = self._suite, getattr(self._suite.target, "prompt", None)
        path = self._report.page_paths.get(input.removeprefix(DOCUMENT))
        if input.startswith(DOCUMENT) and suite.corpus and path:
            return self._path(suite.corpus / path)
        if input.startswith(FILE):
            return self._path(suite.folder / input.removeprefix(FILE))
        if input.startswith("setting:"):
            return f"{input.removeprefix('setting:')} ({self._path(suite.file)})"
        return self._path(prompt) if input == "prompt" and prompt else input
