"""Credentials that are written in a command or a file, and so are known only by their names."""

import re
from contextlib import suppress
from io import StringIO
from pathlib import Path

from dotenv import dotenv_values

from eval_pipeline.files.checkout import dotenv_files
from eval_pipeline.files.text import read_text
from eval_pipeline.messages import notices
from eval_pipeline.messages.errors import InputError
from eval_pipeline.runtime.redaction import HIDDEN, is_secret_key, is_secret_variable, secrets_among

_ASSIGNMENT = re.compile(
    r"""(?<![\w-])(?P<lead>(?P<name>[\w-]{3,80})["']?(?:[ \t]*:[ \t]*str)?[ \t]*(?::=|[:=])[ \t]*
        |--(?P<flag>[\w-]{3,80})[ \t]+)
    (?=(?P<value>"[^"\n]{6,}"|'[^'\n]{6,}'|[^\s"'(){}\[\],;&]{6,}(?=$|[\s,;&])))""",
    re.VERBOSE,
)
_BY_FORM = re.compile(
    r"""(?<=://)[^/:@\s]*:(?P<password>[^/\s]+)(?=@)
    | (?<=Bearer\ )[\w.~+/=-]{12,}
    | -----BEGIN\ [A-Z ]*PRIVATE\ KEY-----[^-]*
    | \b(?:sk|pk|rk|hf|ghp|gho|github_pat|glpat|xox[abp])[_-][\w-]{16,} | \bAKIA\w{16}\b""",
    re.VERBOSE,
)


def without_credentials(text: str, found: list[str] | None = None) -> str:
    """With the value hidden in the likes of `API_KEY = "…"`. Each is added to `found`."""
    values = [
        match["value"].strip("\"'")
        for match in _ASSIGNMENT.finditer(text)
        if is_secret_key(name := match["name"] or match["flag"]) or is_secret_variable(name)
    ]
    values += (match["password"] or match[0] for match in _BY_FORM.finditer(text))
    values = [value for value in values if not value.startswith(("$", "{{", HIDDEN))]
    if found is not None:
        found += values
    for value in sorted(set(values), key=len, reverse=True):
        text = text.replace(value, HIDDEN)
    return text


def in_dotenv_files(folder: Path) -> list[str]:
    found: list[str] = []
    for file in dotenv_files(folder):
        with suppress(InputError), notices.collecting():
            values = dotenv_values(stream=StringIO(read_text(file)))
            found += (value for _, value in secrets_among({k: v or "" for k, v in values.items()}))
    return found
