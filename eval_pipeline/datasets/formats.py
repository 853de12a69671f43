"""The text of a document, from each format of file. Libraries are imported when first needed."""

import io
import logging
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from eval_pipeline.files.archives import office_archive
from eval_pipeline.files.cache import Cache
from eval_pipeline.files.hashes import hash_bytes
from eval_pipeline.files.text import MEGABYTE, decoded, read_bytes, shown
from eval_pipeline.messages.errors import InputError, described
from eval_pipeline.runtime.packages import Recipe

MAX_DOCUMENT_BYTES = 100 * MEGABYTE
SOURCES = ("datasets/formats.py", "files/archives.py", "files/text.py")


def _markdown(html: str) -> str:
    from bs4 import BeautifulSoup
    from markdownify import MarkdownConverter

    page = BeautifulSoup(html, "html.parser")
    for unseen in page(["title", "script", "style", "template", "noscript", "nav", "svg"]):
        unseen.decompose()
    for block in page(
        ["aside", "details", "summary", "header", "footer", "main", "address", "button"]
    ):
        block.name = "div"  # The converter would run these together with their neighbours.
    converter = MarkdownConverter(
        heading_style="atx",
        bullets="-",
        strip=["a", "img", "b", "strong", "i", "em"],
        escape_asterisks=False,
        escape_underscores=False,
        table_infer_header=True,
    )
    return str(converter.convert_soup(page)).strip()


def _html(path: Path, data: bytes) -> str:
    return _markdown(decoded(path, data))


def _docx(path: Path, data: bytes) -> str:
    import mammoth

    no_images = mammoth.images.img_element(lambda _: {})
    return _markdown(
        mammoth.convert_to_html(office_archive(path, data), convert_image=no_images).value
    )


def _pdf(path: Path, data: bytes) -> str:
    import pypdf

    logging.getLogger("pypdf").setLevel(logging.ERROR)  # It logs each flaw that it works round.
    pages = (page.extract_text().strip() for page in pypdf.PdfReader(io.BytesIO(data)).pages)
    return "\n\n".join(filter(None, pages)).encode(errors="replace").decode()


class Converter(NamedTuple):
    convert: Callable[[Path, bytes], str]
    packages: tuple[str, ...]


_HTML = Converter(_html, ("beautifulsoup4", "markdownify"))
CONVERTERS = {
    ".html": _HTML,
    ".htm": _HTML,
    ".pdf": Converter(_pdf, ("pypdf",)),
    ".docx": Converter(_docx, ("mammoth", *_HTML.packages)),
}
EXTENSIONS = (".md", ".markdown", ".mdx", ".rst", ".txt", *CONVERTERS)


def read_document(path: Path, cache: Cache | None = None) -> str:
    return document_text(path, read_bytes(path, MAX_DOCUMENT_BYTES), cache)


def document_text(path: Path, data: bytes, cache: Cache | None = None) -> str:
    converter = CONVERTERS.get(path.suffix.lower())
    if converter is None:
        return decoded(path, data)
    key = f"text/{Recipe(SOURCES, converter.packages).fingerprint()}/{hash_bytes(data)}"
    if cache and (found := cache.get([key])):
        return found[key].decode()
    try:
        with warnings.catch_warnings(action="ignore"):
            text = converter.convert(path, data).replace("\r\n", "\n")
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{shown(path)}: cannot be read ({described(error)}).") from error
    if cache:
        cache.put({key: text.encode()})
    return text
