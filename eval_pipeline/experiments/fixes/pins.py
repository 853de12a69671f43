"""How a project holds a package at one version: by an edit, or by the command of its tool."""

import re
import shlex
from collections.abc import Mapping
from pathlib import Path

from eval_pipeline.files.editable import editable
from eval_pipeline.files.requirements import has_a_usual_name, locked
from eval_pipeline.suite.model import Suite

_TOOLS = {
    "uv.lock": "uv add",
    "poetry.lock": "poetry add",
    "pdm.lock": "pdm add",
    "Pipfile.lock": "pipenv install",
}


def pinned(
    suite: Suite, root: Path, versions: Mapping[str, str]
) -> tuple[dict[Path, bytes], list[str]]:
    """Return the edited requirements files, and the command that installs these versions."""
    if not versions:
        return {}, []
    pins = shlex.join(f"{name}=={version}" for name, version in versions.items())
    folder = suite.folder.resolve()
    folders = [each for each in (folder, *folder.parents) if each.is_relative_to(root)]
    near = (path for each in folders for path in sorted(each.iterdir()))
    files = [*dict.fromkeys([*(path.resolve() for path in suite.watch.files), *near])]
    if tool := next((_TOOLS[path.name] for path in files if path.name in _TOOLS), None):
        return {}, [f"{tool} {pins}"]
    lists = [
        path
        for path in files
        if has_a_usual_name(path)
        and not path.name.startswith("pylock")
        and path.is_relative_to(root)
        and b"--hash" not in path.read_bytes()
    ]
    edited = {path: editable(path) for path in lists}
    texts = {path: file.texts[0] for path, file in edited.items()}
    for name, version in versions.items():
        naming = [path for path in lists if name in locked(path)]
        for path in naming:
            texts[path] = _with_pin(texts[path], name, version, is_quoted=path.suffix == ".toml")
        for path in [p for p in lists if p.name == "requirements.txt" and not naming][:1]:
            texts[path] = f"{texts[path].rstrip()}\n{name}=={version}\n".lstrip()
    changed = (path for path in lists if texts[path] != edited[path].texts[0])
    return {path: edited[path].with_texts([texts[path]]) for path in changed}, [
        f"pip install {pins}"
    ]


def _with_pin(text: str, name: str, version: str, *, is_quoted: bool) -> str:
    spelled = "[-_.]+".join(map(re.escape, name.split("-")))
    clause = r"[<>=!~]=?=?[ \t]*[\w.*+!]+"
    start, end = (r"""(?<=["'])""", r"""(?=[ \t]*["';])""") if is_quoted else ("^", r"(?![\w.-])")
    clauses = rf"(?:[ \t]*{clause}(?:[ \t]*,[ \t]*{clause})*)?"
    pattern = rf"{start}({spelled}(?:\[[^\]]*\])?){clauses}{end}"
    return re.sub(pattern, lambda found: f"{found[1]}=={version}", text, flags=re.I | re.M)
