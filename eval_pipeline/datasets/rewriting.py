"""Changing a user's case files: first as copies that can be read back, and then in place."""

import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from eval_pipeline.datasets.entries import Source
from eval_pipeline.files.atomic import replacing
from eval_pipeline.messages import notices


@contextmanager
def as_if_written(
    source: Source, qrels: Path | None, files: Mapping[Path, bytes]
) -> Iterator[tuple[Source, Path | None]]:
    with tempfile.TemporaryDirectory() as folder, notices.collecting():
        copies = {path: Path(folder, f"{at}{path.suffix}") for at, path in enumerate(files)}
        for path, copy in copies.items():
            copy.write_bytes(files[path])
        paths = [copies.get(path, path) for path in source.paths]
        yield source._replace(paths=paths), qrels and copies.get(qrels, qrels)


def rewrite(files: Mapping[Path, bytes]) -> None:
    """Each keeps its permissions, and a link stays a link."""
    for path, data in files.items():
        with replacing(path.resolve()) as file:
            file.write(data)
            if path.exists():
                shutil.copymode(path, file.name)
