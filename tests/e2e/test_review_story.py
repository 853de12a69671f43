"""The review in docs/traffic.md, with the review page in headless Chromium."""

import json
import re
import shutil
from contextlib import contextmanager

import pytest
from browsing import chromium
from playwright.sync_api import expect
from projects import REPOSITORY
from shop import write_shop

pytestmark = pytest.mark.integration

HOSTILE = "</script><img src=x onerror=alert(1)><!-- {{7*7}} \"'&amp;"
PHONE = {"viewport": {"width": 360, "height": 700}, "has_touch": True, "is_mobile": True}
NO_STORAGE = "Object.defineProperty(window, 'localStorage', {get() { throw new Error() }})"


@contextmanager
def reviewing(project, script="", **options):
    """Open the review page. It must ask for nothing but itself, and raise no error."""
    file = project.root / "review.html"
    assert project.cli("report", "--format", "review", "--out", file).code == 0
    with chromium() as browser:
        page, events = browser.new_page(**options), []
        page.add_init_script(script)
        page.on("request", lambda request: events.append(request.url))
        for kind in ("pageerror", "console", "dialog"):
            page.on(kind, lambda event: events.append(event))
        page.goto(file.as_uri())
        yield page
    assert {*events} == {file.as_uri()}


def saved(project, page, act):
    with page.expect_download() as download:
        act()
    download.value.save_as(path := project.root / download.value.suggested_filename)
    return path.name


@pytest.fixture
def desk(empty):
    ignored = shutil.ignore_patterns(".evals", "baselines")
    shutil.copytree(REPOSITORY / "examples/help_desk", ".", ignore=ignored, dirs_exist_ok=True)
    return empty


def test_a_disliked_turn_becomes_a_case_that_fails_until_the_page_is_fixed(desk):
    desk.accept()
    assert desk.cli("traffic").code == 0
    printed = desk.cli("draft", "--from-traffic").out
    assert desk.cli("run").code == 0
    with reviewing(desk) as page:
        expect(page.locator("#question")).to_contain_text("voucher")
        page.keyboard.press("d")
        page.keyboard.press("ArrowRight")
        expect(page.locator("#question")).to_have_text("Can I return a sale item?")
        page.keyboard.press("w")
        page.keyboard.type("14 days")
        page.keyboard.press("Escape")
        page.keyboard.type("cThe page does not mention sales.")
        page.reload()
        expect(page.get_by_label("must say")).to_have_value("14 days")
        expect(page.get_by_role("button", name="Wrong")).to_have_attribute("aria-pressed", "true")
        file = saved(desk, page, lambda: page.keyboard.press("s"))
    printed += desk.cli("review", file).out
    for _ in range(2):  # Not even a baseline excuses it.
        done = desk.cli("run", "--json")
        [failed] = {row["case_id"] for row in done.json["regressions"]}
        assert done.code == 1 and failed.startswith("can-i-return-a-sale-item")
        assert desk.cli("promote").code == 0
    desk.edit("corpus/returns.md", "Refunds", "You can return a sale item within 14 days. Refunds")
    assert desk.cli("run").code == 0
    manual = (REPOSITORY / "docs/traffic.md").read_text("utf-8").split("## Reviewing")[1]
    shown = "".join(re.findall(r"```console\n(.*?)```", manual, re.S)).splitlines()
    assert {line for line in shown if not line.startswith("$")} <= {*printed.splitlines()}


def test_text_from_traffic_stays_text_on_a_phone(desk):
    turn = {"id": "t", "timestamp": "2027-01-01T09:00:00Z", "feedback": "down"}
    turn |= {"question": f"{HOSTILE} {'x' * 300}", "answer": HOSTILE}
    desk.write_lines("traffic.jsonl", [turn | {"history": [{"role": "user", "content": HOSTILE}]}])
    desk.cli("traffic")
    desk.cli("draft", "--from-traffic")
    with reviewing(desk, **PHONE) as page:
        for part in ("#question", "#answers", "#history"):
            expect(page.locator(part)).to_contain_text(HOSTILE)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        page.get_by_role("button", name="Wrong").tap()
        page.get_by_label("must say").fill(HOSTILE)
        page.get_by_label("The page that").select_option(index=4)
        file = saved(desk, page, page.get_by_role("button", name="Save").tap)
    assert desk.cli("review", file).code == 0
    case = json.loads(desk.read("drafted.jsonl"))
    assert (case["expected_answer"], case["expected_sources"]) == (HOSTILE, ["warranty"])


def test_a_changed_answer_is_accepted_in_a_browser_that_keeps_nothing(empty):
    write_shop(empty)
    empty.accept()
    empty.write("corpus/hat.md", "The hat costs 20 euros.")
    assert empty.cli("run").code == 1
    with reviewing(empty, NO_STORAGE) as page:
        expect(page.locator("#before")).to_contain_text("10 euros")
        expect(page.locator("#answers")).to_contain_text("20 euros")
        expect(page.locator("#notice")).to_contain_text("press Save before you leave")
        page.keyboard.type("dr")
        file = saved(empty, page, lambda: page.keyboard.press("Control+s"))
    assert empty.cli("review", file).code == 0
    assert empty.cli("run").code == 0
