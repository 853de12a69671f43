"""The examples in the manual run."""

import re

from projects import REPOSITORY


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (REPOSITORY / page).read_text("utf-8"), re.S)
    assert found
    return found


def test_the_readme_shows_what_its_commands_print(starter):
    starter.accept()
    starter.edit("corpus/returns.md", "30 days", "14 days")
    printed = starter.cli("run").out.splitlines()
    assert set(blocks("README.md", "text")[0].splitlines()) <= set(printed)


def test_the_python_and_sql_examples(starter):
    starter.write("corpus/unread.md", "Zebras.")
    names = {}
    exec(blocks("docs/commands.md", "python")[0], names)
    assert names["trend"]["value"].tolist() == [1.0]
    trend, unread, _ = blocks("docs/store.md", "sql")[0].split(";")
    assert len(starter.sql(trend)) == 1
    assert starter.column(unread) == ["document:unread"]


def test_links_lead_somewhere():
    for page in (REPOSITORY / "README.md", *REPOSITORY.glob("docs/*.md")):
        for file, anchor in re.findall(r"\]\(([\w/.-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
            text = (page.parent / (file or page.name)).read_text("utf-8")
            headings = re.findall(r"^#+ (.*)", text.lower(), re.M)
            assert anchor in ["", *(re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings)]
