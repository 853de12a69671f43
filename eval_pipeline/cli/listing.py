"""`checks`."""

import sys

from eval_pipeline.messages.errors import InputError
from eval_pipeline.reports.catalogue import print_catalogue, print_check, reference_page
from eval_pipeline.reports.terminal import console
from eval_pipeline.suite.schema import suite_schema


def checks(type: str | None, format: str) -> None:
    if format != "table":
        if type:
            raise InputError(f"--format {format} covers every check. Leave out {type}.")
        sys.stdout.write(reference_page() if format == "md" else suite_schema())
    elif type:
        print_check(console(), type)
    else:
        print_catalogue(console())
