"""The sheet for a reviewer, from `report` to `calibrate`."""

import csv

from eval_pipeline.datasets.labelled_answers import read_labelled_answers


def test_a_sheet_is_read_back_as_it_is_without_the_rows_left_blank(empty):
    passages = ['[Fees](a.md): "£5", or\n\n- £9', "=2+2 is 4"]
    answers = {"a": "- It costs £5.", "b": "It costs £7.", "c": "@Nobody knows."}
    cases = [
        {"id": id, "question": f"{id}?", "answer": text, "retrieved_texts": passages}
        for id, text in answers.items()
    ]
    cases[0]["history"] = [{"role": "user", "content": "Hello"}]
    empty.suite({"type": "recorded"}, cases, ["faithfulness"], samples=3)
    empty.cli("run")
    write = "report", "--format", "labels", "--out", "sheet.csv"
    assert empty.cli(*write).code == 0
    assert "empty in every row" in empty.cli("calibrate", "sheet.csv").err

    sheet = empty.root / "sheet.csv"
    with sheet.open(encoding="utf-8-sig", newline="") as file:
        rows = [*csv.DictReader(file)]
    assert [row["faithful"] for row in rows] == [""] * 3
    assert not any(cell[:1] in ("=", "-", "@") for row in rows for cell in row.values())
    rows[0]["faithful"], rows[1]["faithful"] = "yes", "No"
    with sheet.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, [*reversed(rows[0])], delimiter=";")
        writer.writeheader(), writer.writerows(rows)
    read = read_labelled_answers(sheet)
    assert [(each.answer, each.context, each.faithful, len(each.history)) for each in read] == [
        (answers["a"], passages, True, 1),
        (answers["b"], passages, False, 0),
    ]
    assert "Skipped 1 row with no label" in empty.cli("calibrate", "sheet.csv").out
    for again in (write, ("report", "--out", "sheet.csv")):
        assert "holds labels already" in empty.cli(*again).err
