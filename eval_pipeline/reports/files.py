"""The report files of a run."""

from pathlib import Path

from eval_pipeline.errors import InputError
from eval_pipeline.files.atomic import write_atomically
from eval_pipeline.files.text import shown
from eval_pipeline.reports.json import as_json
from eval_pipeline.reports.markdown import summary
from eval_pipeline.reports.result import Result


def write_reports(result: Result, folder: Path) -> None:
    try:
        write_atomically(folder / "report.json", as_json(result).encode())
        write_atomically(folder / "report.md", summary(result).encode())
    except OSError as error:
        raise InputError(f"{shown(folder)}: cannot write there ({error.strerror}).") from error
