"""The HTML report in headless Chromium."""

import re
from contextlib import contextmanager

import pytest
from browsing import chromium
from playwright.sync_api import expect

pytestmark = pytest.mark.integration

HOSTILE = "</script><img src=x onerror=alert(1)><!-- {{7*7}} \"'&amp;"


@contextmanager
def opened(project, *flags, **options):
    """It must ask for nothing but itself, and raise no error."""
    file = project.root / "page.html"
    assert project.cli("report", "--out", file, *flags).code == 0
    with chromium() as browser:
        page, events = browser.new_page(**options), []
        page.on("request", lambda request: events.append(request.url))
        for kind in ("pageerror", "console", "dialog"):
            page.on(kind, lambda event: events.append(event))
        page.goto(file.as_uri())
        yield page
    assert events == [file.as_uri()]


@pytest.fixture
def regressed(sample):
    sample.cli("run")
    sample.edit("corpus/keys.md", "A replacement key costs £5", "A replacement key costs £9")
    sample.edit("assets/suite.yaml", "top_k: 3", "top_k: 2")
    sample.edit("assets/prompt.txt", "Question:", "Now the Question:")
    assert sample.cli("run").code == 1
    return sample


def top(locator):
    return locator.bounding_box()["y"]


def test_from_the_verdict_to_a_case_by_keyboard(regressed):
    total = "SELECT -sum(contribution) FROM attributions GROUP BY check_name, input ORDER BY 1"
    amounts = regressed.column(total)
    with opened(regressed) as page:
        assert page.locator("body > :first-child h1").inner_text().startswith("Regressed")
        card = page.locator("#changes article", has_text="document:keys")
        assert [card.locator(f"{tag} b").inner_text().strip() for tag in ("del", "ins")] == [
            "5",
            "9",
        ]
        assert (
            top(card.locator(".diff"))
            < top(card.locator(".shares"))
            < top(page.locator("#metrics"))
        )
        assert "Now the" in page.locator("#changes details ins b").text_content()

        widths = sorted(bar.bounding_box()["width"] for bar in page.locator("#causes rect").all())
        assert len(widths) == 4
        assert [w / widths[-1] for w in widths] == pytest.approx(
            [a / amounts[-1] for a in amounts], abs=0.01
        )
        trend = page.locator("#trends figure", has_text="faithfulness")
        expect(trend.locator("g")).to_have_count(3)
        assert "document:keys" in trend.locator("g:has(.changed) title").last.text_content()

        for _ in range(60):
            page.keyboard.press("Tab")
            if card.locator("a:focus").count():
                break
        page.keyboard.press("Enter")
        expect(page.get_by_role("status")).to_have_text("1 of 41")
        old, new = page.locator(".case .side").all()
        assert "£5" in old.inner_text() and top(old) == top(new)
        assert "£9" in new.locator("mark").inner_text()
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        expect(new.locator("details[open] p")).to_contain_text("key costs £9")


def test_filters(regressed):
    latest = "run_id = (SELECT max_by(run_id, started_at) FROM runs)"
    with opened(regressed) as page:

        def ids():
            return sorted(page.locator(".case > summary > .quiet").all_inner_texts())

        assert len(ids()) == 25
        page.get_by_role("button", name="Show more").click()
        assert len(ids()) == 41 and page.locator("#more").is_hidden()
        page.get_by_label("State").select_option("regressed")
        assert ids() == regressed.column("SELECT case_id FROM regressions ORDER BY 1")
        page.get_by_label("State").select_option("")
        page.get_by_label("Tag").select_option("two-pages")
        tagged = f"SELECT case_id FROM cases WHERE 'two-pages' IN tags AND {latest} ORDER BY 1"
        assert ids() == regressed.column(tagged)
        page.get_by_label("Search").fill("BUY-HELMET")
        assert ids() == ["buy-helmet"]
        page.get_by_label("Search").press_sequentially("!?")
        page.get_by_role("link", name="Metrics").click()
        expect(page.locator("#metrics")).to_be_in_viewport()
        assert ids() == ["buy-helmet"]
        page.go_back(), page.go_back()
        expect(page.get_by_label("Search")).to_have_value("")
        assert ids() == regressed.column(tagged)


def test_dark_narrow_and_italian(regressed):
    phone = {"viewport": {"width": 360, "height": 740}, "color_scheme": "dark", "locale": "it-IT"}
    numbers = []
    for locale, headline in (("en", "Regressed"), ("it", "Peggiorato")):
        with opened(regressed, "--locale", locale, **phone) as page:
            expect(page.locator(".case .side")).to_have_count(2)
            assert page.locator(f"html[lang={locale}] h1").inner_text().startswith(headline)
            assert page.evaluate("document.documentElement.scrollWidth") == 360
            text = page.locator("body").inner_text()
            assert "undefined" not in text
            numbers.append(re.findall(r"\d[\d.,:-]*\d", text))
            expect(page.locator("body")).to_have_css("background-color", "rgb(20, 23, 28)")
            page.locator("#theme").click()
            expect(page.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")
    assert numbers[0] == numbers[1] and len(numbers[0]) > 50


def test_markup_is_shown_as_text(empty):
    def write(answer):
        empty.write("corpus/page.md", f"{HOSTILE} {answer}")
        case = {"id": HOSTILE, "question": HOSTILE, "tags": [HOSTILE], "answer": HOSTILE + answer}
        case["retrieved"] = [{"id": "page", "text": HOSTILE}]
        check = {"type": "contains", "name": HOSTILE, "needle": "yes"}
        empty.suite({"type": "recorded"}, [case], [check], corpus="corpus")

    write("yes")
    empty.accept()
    write("no")
    empty.cli("run")
    with opened(empty) as page:
        page.locator("#regressions a").click()
        expect(page.locator(".side > .sample > p.text").last).to_have_text(HOSTILE + "no")
        assert HOSTILE in page.locator("#changes").text_content()
        assert page.locator("img").count() == 0 and page.locator("script").count() == 3


def test_ten_thousand_cases_draw_only_a_page_of_them(empty):
    def write(word):
        cases = [{"id": f"c{n}", "question": f"Q{n}?", "answer": word} for n in range(10_000)]
        empty.suite({"type": "recorded"}, cases, [{"type": "contains", "needle": "yes"}])

    write("yes")
    empty.accept()
    write("no")
    empty.cli("run")
    with opened(empty) as page:
        expect(page.get_by_role("status")).to_have_text("10,000 of 10,000")
        assert (page.locator(".case").count(), page.locator("#regressions li a").count()) == (
            25,
            50,
        )
        assert page.locator("#regressions p a").text_content() == "… 9,950 more"
        assert page.locator("*").count() - page.locator("#regressions *").count() < 500
        page.get_by_label("Search").fill("q9999?")
        expect(page.get_by_role("status")).to_have_text("1 of 10,000")


def shown_ids(page):
    return sorted(page.locator(".case > summary > .quiet").all_inner_texts())


def test_a_link_lists_the_cases_that_it_counts_and_back_returns(sample):
    sample.cli("run")
    sample.edit("assets/suite.yaml", "top_k: 3", "top_k: 2")
    sample.cli("run")
    causes = sample.cli("explain", "--json").json["checks"]
    with opened(sample) as page:
        shares = page.locator("#changes .shares li").all()
        assert len({(*cause["cases"],) for own in causes.values() for cause in own["causes"]}) > 1
        for share in shares:
            share.locator("a").click()
            [cause] = causes[share.locator("b").inner_text()]["causes"]
            expect(page.get_by_role("status")).to_have_text(f"{len(cause['cases'])} of 41")
            assert shown_ids(page) == sorted(cause["cases"])
            page.go_back()
            expect(page.get_by_role("status")).to_have_text("41 of 41")

        page.locator("#regressions a").first.click()
        expect(page.get_by_role("status")).to_have_text("1 of 41")
        [id] = shown_ids(page)
        page.go_back()
        expect(page.get_by_label("Search")).to_have_value("")
        page.go_forward()
        expect(page.get_by_label("Search")).to_have_value(id)
        assert shown_ids(page) == [id]
        command = page.locator(".case pre").inner_text().split()
    assert sample.cli(*command[1:]).code == 0
    assert id not in [row["case_id"] for row in sample.cli("compare", "--json").json["regressions"]]


def test_a_state_finds_the_cases_with_that_badge_and_a_search_finds_words(empty):
    def write(answer):
        cases = [
            {"id": "fell", "answer": answer},
            {"id": "fine", "question": "Perché?", "answer": "yes", "expected_sources": ["a"]},
            {"id": "miss", "question": "Where?", "answer": "yes", "expected_sources": ["b"]},
            {"id": "known", "question": "Why?", "answer": answer, "known_failure": "later"},
        ]
        cases[0] |= {"expected_sources": ["b"], "question": "What's the late return fee?"}
        cases[1]["history"] = [{"role": "user", "content": "I’m in Leeds."}]
        checks = ["recall@3", {"type": "contains", "needle": "yes"}]
        empty.suite({"type": "recorded"}, [each | {"retrieved": ["a"]} for each in cases], checks)

    write("yes"), empty.accept(), write("no"), empty.cli("run")
    with opened(empty) as page:
        states = {"regressed": ["fell"], "skipped": ["known"], "miss": ["fell", "miss"]}
        states |= {"fine": ["fine"], "known": ["known"]}
        for state, ids in states.items():
            page.get_by_label("State").select_option(state)
            assert shown_ids(page) == ids
        page.get_by_label("State").select_option("")
        page.get_by_label("Check").select_option("contains")
        assert page.locator("option:disabled").all_text_contents() == ["miss", "skipped"]
        searches = {"late fee": "fell", "what’s": "fell", "perche": "fine", "i'm leeds": "fine"}
        for typed, id in searches.items():
            page.get_by_label("Search").fill(typed)
            assert shown_ids(page) == [id]


def test_a_trend_names_the_cause_first_and_is_read_by_tap_and_keys(sample):
    sample.cli("run")
    for page in sorted(sample.root.glob("corpus/*.md"))[:5]:
        page.write_text(f"{page.read_text()}\n\nZebras.\n")
    sample.edit("corpus/keys.md", "A replacement key costs £5", "A replacement key costs £9")
    sample.cli("run")
    with opened(sample, has_touch=True) as page:
        chart = page.locator("#trends figure", has_text="faithfulness")
        reading = chart.locator(".reading")
        cause = re.compile(r"UTC · [\d.]+ · document:keys \(edited\) -0\.0\d+; ")
        expect(reading).to_have_text(cause)
        chart.locator("g").nth(1).tap()
        expect(reading).not_to_contain_text("keys")
        chart.locator("g").nth(1).focus()
        page.keyboard.press("ArrowRight")
        expect(reading).to_have_text(cause)
        assert "corpus/keys.md" in page.locator("#next").inner_text()


def test_italian_has_no_english_sentence_of_ours(starter):
    starter.use_model(
        "return 1 / 0 if os.path.exists('down') and 'gift' in prompt else extract(prompt)"
    )
    starter.accept(), starter.write("down", "")
    starter.edit("corpus/returns.md", "30 days", "14 days")
    starter.cli("run")
    with opened(starter, "--locale", "it") as page:
        text = page.locator("body").inner_text()
    assert all(each in text for each in ("Errore in 1 caso", "è diventato", "la prova"))
    assert not re.findall(
        r"errored|became|evidence|unexplained|\bcases?\b(?![.\s-]\w)|baseline\b", text
    )
