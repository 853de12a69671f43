"""The files of a Hugging Face model, in a folder or in the hub's cache."""

import hashlib
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from eval_pipeline.files.hashes import hash_value
from eval_pipeline.files.json import parse_json
from eval_pipeline.files.text import read_text, shown
from eval_pipeline.messages.errors import InputError, described
from eval_pipeline.messages.progress import watcher
from eval_pipeline.runtime.packages import require_extra
from eval_pipeline.targets.engine.choices import OnnxOptions

_GRAPHS = ("onnx/model.onnx", "model.onnx")
_FILES = [
    *(graph + suffix for graph in _GRAPHS for suffix in ("", "_data", ".data")),
    *("tokenizer.json", "tokenizer_config.json", "config.json"),
    *("sentence_bert_config.json", "1_Pooling/config.json", "modules.json"),
]


class ModelFiles(NamedTuple):
    folder: Path
    graph: Path

    @classmethod
    def of(cls, options: OnnxOptions) -> "ModelFiles":
        """A model that was downloaded once is used from then on with no network call."""
        require_extra("embeddings", "The embedding", "huggingface_hub", "onnxruntime", "tokenizers")
        model = options.model
        if isinstance(model, Path):
            found = cls._within(model)
        else:
            found = None
            with suppress(OSError):
                found = cls._within(_snapshot(model, options.revision, local=True))
            found = found or cls._within(_download(model, options.revision))
        if found is None:
            raise InputError(
                f"target.embedding: {shown(model) if isinstance(model, Path) else model} needs "
                f"tokenizer.json, and {' or '.join(_GRAPHS)}. Use an ONNX export of the model."
            )
        return found

    @classmethod
    def _within(cls, folder: Path) -> "ModelFiles | None":
        graphs = [folder / name for name in _GRAPHS if (folder / name).is_file()]
        return cls(folder, graphs[0]) if graphs and (folder / "tokenizer.json").is_file() else None

    @property
    def hash(self) -> str:
        files = {name: file for name in _FILES if (file := self.folder / name).is_file()}
        return hash_value({name: _digest(f, f.stat().st_ctime_ns) for name, f in files.items()})

    def json(self, name: str) -> Any:
        """Empty for a file that the model does not have."""
        path = self.folder / name
        try:
            return parse_json(read_text(path)) if path.is_file() else {}
        except ValueError as error:
            raise InputError(f"{shown(path)}: not JSON ({error}).") from error


@lru_cache(maxsize=64)
def _digest(path: Path, changed_at: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _snapshot(name: str, revision: str | None, *, local: bool) -> Path:
    from huggingface_hub import snapshot_download

    found = snapshot_download(
        name, revision=revision, allow_patterns=_FILES, local_files_only=local
    )
    return Path(found)


def _download(name: str, revision: str | None) -> Path:
    watcher().tell(f"Downloading {name} from Hugging Face.")
    try:
        return _snapshot(name, revision, local=False)
    except Exception as error:
        raise InputError(
            f"target.embedding: {name} is no folder beside the suite, and could not be downloaded. "
            f"Check its name, and the network. ({described(error).splitlines()[0]})"
        ) from error
