"""A name in the user's own code, written `file.py:function`."""

import importlib.util
import sys
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import SerializationInfo, ValidationInfo

from eval_pipeline.errors import InputError, described, suggestion
from eval_pipeline.files.text import read_bytes, shown
from eval_pipeline.hashing import hash_text
from eval_pipeline.options import dump_path, existing_path


@dataclass(frozen=True)
class Code:
    path: Path
    name: str

    @classmethod
    def parse(cls, value: object, info: ValidationInfo) -> "Code | None":
        """None if the value is not of the form `file.py:function`."""
        file, _, name = str(value).rpartition(":")
        if not (file.endswith(".py") and name.isidentifier()):
            return None
        return cls(existing_path(file, info, getattr(value, "folder", None)), name)

    def dump(self, info: SerializationInfo) -> str:
        return f"{dump_path(self.path, info)}:{self.name}"

    def __str__(self) -> str:
        return f"{shown(self.path)}:{self.name}"

    def load(self) -> Any:
        """Run the file as it is now, never an earlier import or its bytecode, and get the name."""
        source = read_bytes(self.path)
        module_name = f"_eval_pipeline_{hash_text(str(self.path))}"
        spec = importlib.util.spec_from_file_location(module_name, self.path)
        assert spec is not None
        module = sys.modules[module_name] = importlib.util.module_from_spec(spec)
        if str(self.path.parent) not in sys.path:
            sys.path.append(str(self.path.parent))
        try:
            exec(compile(source, self.path, "exec", dont_inherit=True), vars(module))
        except (Exception, SystemExit) as error:
            raise self.failure(error) from error
        if not hasattr(module, self.name):
            hint = suggestion(self.name, vars(module))
            raise InputError(f'{shown(self.path)}: it defines no "{self.name}".{hint}')
        return getattr(module, self.name)

    def failure(self, error: BaseException) -> InputError:
        """An exception from this code, placed at the last line of the file that it passed."""
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(self.path)]
        place = f"{shown(self.path)}, line {lines[-1]}" if lines else shown(self.path)
        return InputError(f"{place}: {described(error)}")
