"""A user's file as pieces of text, which can be replaced while all else in it stays as it is."""

import io
import posixpath
import re
import warnings
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree
from xml.sax.saxutils import escape

from eval_pipeline.files.archives import office_archive
from eval_pipeline.files.json import each_text
from eval_pipeline.files.text import encoding_of, read_bytes


class Editable(NamedTuple):
    texts: list[str]
    with_texts: Callable[[Sequence[str]], bytes]
    """The file's bytes, if it had these in their places."""


def editable(path: Path) -> Editable:
    data, suffix = read_bytes(path), path.suffix.lower()
    if suffix in (".xlsx", ".xlsm"):
        return _workbook(path, data)
    if suffix in (".parquet", ".pq"):
        return _parquet(data)
    encoding = encoding_of(data).replace("ascii", "utf-8")
    return Editable([data.decode(encoding)], lambda texts: texts[0].encode(encoding, "replace"))


def _workbook(path: Path, data: bytes) -> Editable:
    """Saving it with openpyxl would drop its charts, and the results of its formulas."""
    import openpyxl

    with warnings.catch_warnings(action="ignore"):
        book = openpyxl.load_workbook(office_archive(path, data), keep_links=False)
    cells = [
        (sheet.title, cell.coordinate, str(cell.value))
        for sheet in book.worksheets
        for row in sheet.iter_rows()
        for cell in row
        if cell.data_type == "s" and cell.value
    ]

    def with_texts(texts: Sequence[str]) -> bytes:
        with (
            zipfile.ZipFile(io.BytesIO(data)) as old,
            zipfile.ZipFile(out := io.BytesIO(), "w") as new,
        ):
            parts, edits = _sheet_parts(old), dict[str, dict[str, str]]()
            for (sheet, place, was), text in zip(cells, texts, strict=True):
                if text != was:
                    edits.setdefault(parts[sheet], {})[place] = text
            for entry in old.infolist():
                own = edits.get(entry.filename)
                new.writestr(entry, _with_cells(old.read(entry), own) if own else old.read(entry))
        return out.getvalue()

    return Editable([text for _, _, text in cells], with_texts)


def _sheet_parts(archive: zipfile.ZipFile) -> dict[str, str]:
    """The name of each sheet's file, by its title."""
    book, links = (
        ElementTree.fromstring(archive.read(name))
        for name in ("xl/workbook.xml", "xl/_rels/workbook.xml.rels")
    )
    files = {e.attrib["Id"]: posixpath.join("/xl", e.attrib["Target"])[1:] for e in links}
    return {
        sheet.attrib["name"]: files[link]
        for sheet in book.iterfind(".//{*}sheet")
        for key, link in sheet.attrib.items()
        if key.endswith("}id")
    }


def _with_cells(sheet: bytes, texts: dict[str, str]) -> bytes:
    """Each keeps its style, and gets its text inline, since other cells may share its string."""

    def cell(found: re.Match[str]) -> str:
        ns, attributes, place = found[1], found[2], found[3]
        if place not in texts:
            return found[0]
        kept = re.sub(r'\st="\w+"', "", attributes)
        text = f'<{ns}t xml:space="preserve">{escape(texts[place])}</{ns}t>'
        return f'<{ns}c{kept} t="inlineStr"><{ns}is>{text}</{ns}is></{ns}c>'

    pattern = r'(?s)<((?:\w+:)?)c((?=[^>]*\sr="(\w+)")\s[^>]*)(?<!/)>.*?</\1c>'
    return re.sub(pattern, cell, sheet.decode()).encode()


def _parquet(data: bytes) -> Editable:
    import pyarrow as pa
    import pyarrow.parquet as pq

    table, found = pq.read_table(pa.BufferReader(data)), list[str]()
    columns = [column.to_pylist() for column in table.columns]

    def note(text: str) -> str:
        found.append(text)
        return text

    def with_texts(texts: Sequence[str]) -> bytes:
        new, given = table, iter(texts)
        for at, (field, old) in enumerate(zip(table.schema, columns, strict=True)):
            if (values := each_text(old, lambda _: next(given))) != old:
                new = new.set_column(at, field, pa.array(values, field.type))
        pq.write_table(new, out := io.BytesIO())
        return out.getvalue()

    each_text(columns, note)
    return Editable(found, with_texts)
