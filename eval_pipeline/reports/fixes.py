"""A fix in words, with the commands that apply it."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from rich.console import Console

from eval_pipeline.errors import counted, some
from eval_pipeline.explain.fixes import Fix, Fixes, patch_file
from eval_pipeline.files.text import shown
from eval_pipeline.llm.ledger import spend_lines
from eval_pipeline.phrases import Phrase, joined
from eval_pipeline.reports.terminal import quote, say
from eval_pipeline.store.rows import Run
from eval_pipeline.store.store import Store

MOST_LINES = 30
"""The terminal shows this many changed lines of the best patch."""
LONGEST_PASTED = 8000
_NOT_KEPT = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029]")
_STYLES = {"+": "green", "-": "red", "verified": "green", "partial": "yellow", "traced": "yellow"}


def outcome(fix: Fix) -> str:
    """Say what a trial of the fix showed."""
    proofs = {
        "verified": Phrase("The whole suite passed the gate with it."),
        "partial": Phrase("The whole suite was not seen to pass the gate with it."),
        "traced": Phrase("It has not been tried."),
        "decision": Phrase("That changes what is expected, and is your decision."),
    }
    mends = Phrase("It fixes {}.", some(fix.mends)) if fix.mends else None
    breaks = Phrase("It breaks {}.", some(fix.breaks)) if fix.breaks else None
    if fix.mends and fix.evidence == "decision":
        mends = Phrase("With them, {} would pass.", some(fix.mends))
    return joined(" ", [mends, breaks, proofs[fix.evidence]])


def pasted(fix: Fix) -> str | None:
    """Return a command that holds the patch, and applies it in any folder of any clone.

    None if the patch is long, or has characters that a page or a terminal would not keep.
    """
    if not fix.patch or len(fix.patch) > LONGEST_PASTED or _NOT_KEPT.search(fix.patch):
        return None
    return f"git -C \"$(git rev-parse --show-cdup)\" apply <<'PATCH'\n{fix.patch}PATCH"


def print_fixes(out: Console, found: Fixes, store: Store, run: Run) -> None:
    say(out)
    say(out, "Fixes", "bold")
    for at, fix in enumerate(found.fixes):
        say(out, f"  {at + 1}. {fix.kind} · {fix.evidence}", _STYLES.get(fix.evidence, ""))
        for line in (fix.description, outcome(fix)):
            say(out, f"     {line}")
        changed = [line for line in fix.patch.splitlines() if line.startswith(("+", "-"))]
        for line in changed if not at and len(changed) <= MOST_LINES else ():
            quote(out, f"       {line}", _STYLES[line[0]])
        for command in _commands(fix, found.root, patch_file(store, run, at)):
            say(out, f"     $ {command}", "bold")
    asked = [f"The search asked for {counted(found.answers, 'answer')}."] * bool(found.answers)
    for line in (*found.notes, *asked, *spend_lines(found.spend)):
        say(out, f"  {line}", "dim")


def _commands(fix: Fix, root: Path | None, patch: Path) -> Iterator[str]:
    """In another folder, `git apply` would leave out the files that are not beneath that."""
    is_here = root in (None, Path.cwd().resolve())
    if fix.patch and is_here:
        yield shlex.join(["git", "apply", shown(patch)])
    elif fix.patch:
        yield shlex.join(["git", "-C", str(root), "apply", str(patch.resolve())])
    for command in fix.commands:
        yield command if is_here else f"(cd {shlex.quote(str(root))} && {command})"
