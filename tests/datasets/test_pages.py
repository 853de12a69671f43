"""What only a page's layout says is kept in its text."""

import docx
import pytest
from fpdf import FPDF

from eval_pipeline.datasets.formats import read_document


def read(file):
    return read_document(file, file.name, None)


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("10<sup>3</sup> m<sup>2</sup> on the 1<sup>st</sup>", "10^3 m2 on the 1st"),
        ("£4<sup><a href='#n'>1</a></sup>, in cash.<sup>2</sup>", "£4[1], in cash.[2]"),
        ("$19<sup>99</sup> or 2<sup>n</sup>", "$19.99 or 2^n"),
        ("H<sub>2</sub>O and 101<sub>2</sub>", "H2O and 101_2"),
        ("<span>Seats</span><span>4</span><span>12</span><span>300</span>", "Seats 4 12; 300"),
        (
            "<span>Wel</span><span>come</span> <span>£</span><span>4</span><span>.50</span>",
            "Welcome £4.50",
        ),
        ("<code><span>f</span><span>X</span></code>", "`fX`"),
    ],
)
def test_html(empty, html, text):
    assert read(empty.write("a.html", f"<p>{html}</p>")).text == text


def test_merged_cells_and_raised_numbers_in_docx(empty):
    word = docx.Document()
    word.add_paragraph("Up to 10").add_run("4").font.superscript = True
    table = word.add_table(3, 3)
    table.cell(1, 0).merge(table.cell(2, 0)).text = "East"
    table.cell(2, 1).merge(table.cell(2, 2)).text = "Shut"
    for (row, column), text in {
        (0, 0): "Site",
        (0, 1): "A",
        (0, 2): "B",
        (1, 1): "1",
        (1, 2): "2",
    }.items():
        table.cell(row, column).text = text
    word.save(file := empty.root / "a.docx")
    lines = read(file).text.split("\n")
    assert [lines[0], *lines[-2:]] == ["Up to 10^4", "| East | 1 | 2 |", "| East | Shut | Shut |"]


def drawn(file, columns, by_column):
    pdf = FPDF()
    pdf.add_page()
    pdf.set_font("Helvetica", size=9)
    pdf.text(10, 10, "Our sites.")
    cells = [(x, y, text) for x, column in enumerate(columns) for y, text in enumerate(column)]
    for x, y, text in cells if by_column else sorted(cells, key=lambda cell: cell[1]):
        pdf.text(10 + 190 // len(columns) * x, 30 + 6 * y, text)
    pdf.text(10, 90, "That is all.")
    pdf.output(file)
    return read(file).text


@pytest.mark.parametrize("by_column", [True, False])
def test_a_pdfs_table_keeps_its_rows(empty, by_column):
    columns = [["Site", "East End", "West"], ["Vans", "12", "7"], ["Staff", "300", "7"]]
    rows = ["Site\tVans\tStaff", "East End\t12\t300", "West\t7\t7"]
    text = drawn(empty.root / "a.pdf", columns, by_column)
    assert text.split("\n\n") == ["Our sites.", *rows, "That is all."]


def test_empty_and_wrapped_cells_stay_in_their_columns(empty):
    columns = [
        ["Site", "East", "", "West"],
        ["Vans", "", "", "7"],
        ["Hours", "Only on", "Mondays", "All"],
    ]
    rows = drawn(empty.root / "a.pdf", columns, True).split("\n\n")[2:4]
    assert rows == ["East\t\tOnly on Mondays", "West\t7\tAll"]


def test_columns_of_prose_are_not_a_table(empty):
    columns = [
        [f"line {n} of the {side} column goes on" for n in "123"] for side in ("left", "right")
    ]
    assert "\n".join([*columns[0], *columns[1]]) in drawn(empty.root / "a.pdf", columns, True)


@pytest.mark.parametrize(
    ("written", "text", "names"),
    [
        (
            "---\ntitle: Keys\nslug: /k/\ndraft: no\n---\n\nText.",
            "# Keys\n\nText.",
            ["Keys", "k", "/k"],
        ),
        ('+++\ntitle = "Keys"\n+++\n# Keys\nText.', "# Keys\nText.", ["Keys"]),
        ("---\ntitle: Keys: a guide\n---\nText.", "Text.", None),
        ("---\n\nA rule, and no metadata.\n\n---\n", None, None),
    ],
)
def test_front_matter_is_metadata(empty, written, text, names):
    document = read(empty.write("a.md", written))
    assert (document.text, document.names) == (text or written, names)
