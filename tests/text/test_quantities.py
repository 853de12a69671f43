"""Equal values match and different ones do not, in each check that compares them."""

from datetime import date, time
from decimal import Decimal

import pytest
from babel.dates import format_date, format_time
from babel.numbers import format_currency, format_decimal
from hypothesis import given, settings
from hypothesis import strategies as st
from scoring import score

from eval_pipeline.text.quantities import normal, quantities

seeded = settings(max_examples=60, derandomize=True, deadline=None)
FRAME = "The limit for each member is {} at present."
FRAMES = {
    "en_US": FRAME,
    "en_IN": FRAME,
    "de_DE": "Die Grenze für Mitglieder ist {} im Verein.",
    "de_CH": "Die Grenze für Mitglieder ist {} im Verein.",
    "fr_FR": "La limite pour les membres est de {} au club.",
    "it_IT": "Il limite per i soci è di {} nel club.",
    "pt_BR": "O limite para sócios é de {} no clube.",
    "ru_RU": "Предел для членов клуба составляет {} сейчас.",
}


def verdicts(written, said, frame=FRAME):
    """Whether each check takes what is said for what is written."""
    page, answer = frame.format(written), frame.format(said)
    return {
        "faithfulness": score("faithfulness", answer, [("a", page)]).passed,
        "unsupported_numbers": score("unsupported_numbers", answer, [("a", page)]).passed,
        "required_facts": score("required_facts", answer, required_facts=[page[:-1]]).passed,
        "exact_match": score("exact_match", answer, expected_answer=page).passed,
    }


def assert_alike(written, said, expected, frame=FRAME):
    for pair in ((written, said), (said, written)):
        found = verdicts(*pair, frame)
        assert found == dict.fromkeys(found, expected), pair


SAME = [
    ("1,200.50", "1.200,50", "1 200,5", "1'200.50", "1200.5"),
    ("$1.5M", "1.5 million dollars", "USD 1,500,000", "$1,500k", "US$1.5 mn"),
    ("€2bn", "2 billion euros", "EUR 2,000,000,000", "€2,000m"),
    ("30 days", "thirty days", "30 d", "３０ days"),
    ("0.5 kg", "½ kilo", "500 g", ".5 kilograms", "1/2 kg"),
    ("2 hours", "120 min", "two hrs", "2h"),
    ("-18 °C", "−18°C", "minus 18 degrees Celsius", "–18 ℃"),
    ("50 µg", "50 μg", "50 mcg", "0.05 mg"),
    ("12%", "12 percent", "12 per cent", "12.0 %", "+12%"),
    ("₹2,50,000", "Rs. 250,000", "2.5 lakh rupees"),
    ("2026-09-01", "September 1, 2026", "1st of September 2026", "Sept. 1, 2026", "01.09.2026"),
    ("17:00", "5 pm", "17h00", "5:00 p.m.", "5PM"),
    ("noon", "12:00", "12 pm"),
    ("Python 3.10", "Python 3.10.0"),
    ("1,000,000", "10⁶", "10^6", "1e6", "a million", "one million"),
    ("at most 3", "no more than 3", "3 or fewer", "≤ 3"),
]
DIFFERENT = [
    ("-18 °C", "18 °C", "-18 °F", "-1.8 °C", "-180 °C"),
    ("$7M", "$7B", "$7k", "£7M", "$7", "$77M", "-$7M"),
    (".25 mg", "25 mg", "25 µg", "25 ml", "2,5 mg"),
    ("30 days", "130 days", "30 weeks", "3 days", "30%"),
    ("2 400 euros", "400 euros", "2.4 euros"),
    ("3 March", "3 May", "13 March"),
    ("03/04/2026", "04/03/2026", "03/04/2027"),
    ("8 am", "8 pm", "8:30 am", "18:00"),
    ("Python 3.10", "Python 3.1", "Python 3.10.1"),
    ("10⁶", "106", "10⁵"),
    ("3/4", "3.4", "34"),
    ("9:00 CET", "9:00 EST"),
    ("0.5%", "0.5 percentage points"),
    ("once a day", "twice a day"),
    ("two seats", "three seats", "twenty-two seats"),
]


@pytest.mark.parametrize("spellings", SAME, ids=lambda each: each[0])
def test_one_value_in_any_spelling_matches(spellings):
    for other in spellings[1:]:
        assert_alike(spellings[0], other, True)


@pytest.mark.parametrize("values", DIFFERENT, ids=lambda each: each[0])
def test_another_value_does_not(values):
    for other in values[1:]:
        assert_alike(values[0], other, False)


amounts = st.decimals(Decimal("0.01"), Decimal(10**8), places=2) | st.integers(1, 10**8).map(
    Decimal
)
locales = st.sampled_from(sorted(FRAMES))
CHANGES = [lambda n: -n, lambda n: n * 10, lambda n: n * 1000, lambda n: n + 1, lambda n: n + 1000]


@seeded
@given(amounts, locales, st.sampled_from(CHANGES))
def test_money_as_each_locale_writes_it(amount, locale, change):
    written, frame = format_currency(amount, "EUR", locale=locale), FRAMES[locale]
    assert_alike(written, f"{amount:.2f} EUR", True, frame)
    assert_alike(written, f"€{format_decimal(amount, locale=locale)}", True, frame)
    assert_alike(written, format_currency(change(amount), "EUR", locale=locale), False, frame)
    assert_alike(written, f"£{format_decimal(amount, locale=locale)}", False, frame)


@seeded
@given(st.integers(1, 9999), st.permutations([("k", 3), ("M", 6), (" million", 6), ("bn", 9)]))
def test_a_scale_is_part_of_the_value(tenths, scales):
    (word, power), (other, other_power), amount = *scales[:2], Decimal(tenths) / 10
    assert_alike(f"${amount}{word}", f"{int(amount * 10**power):,} dollars", True)
    assert_alike(f"${amount}{word}", f"${amount}{other}", power == other_power)


@seeded
@given(
    st.lists(st.dates(date(1950, 1, 1), date(2050, 1, 1)), min_size=2, max_size=2, unique=True),
    locales,
    st.sampled_from(["long", "medium"]),
)
def test_a_date_as_each_locale_writes_it(days, locale, length):
    length = length if locale.startswith(("en", "de")) else "long"
    written = format_date(days[0], length, locale).removesuffix("\u202fг.")
    assert_alike(written, days[0].isoformat(), True, FRAMES[locale])
    assert_alike(written, days[1].isoformat(), False, FRAMES[locale])


@seeded
@given(st.integers(0, 23), st.sampled_from([0, 5, 30]), st.integers(1, 23))
def test_a_time_on_either_clock(hour, minute, shift):
    written = format_time(time(hour, minute), "short", locale="en_US")
    assert_alike(written, f"{hour:02}:{minute:02}", True)
    assert_alike(written, f"{(hour + shift) % 24:02}:{minute:02}", False)


@settings(max_examples=500, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from([*"0129.,:/-^e ' %$€½²万十月日İ٣", "May", "one", "pm", "k", "over"]))
)
def test_any_text_is_read_and_its_quantities_do_not_overlap(parts):
    text = normal("".join(parts))
    places = [at for each in quantities(text) for at in (each.start, each.end)]
    assert places == sorted(places) and all(each.gives(each) for each in quantities(text))


@pytest.mark.parametrize(
    ("fact", "answer", "stated"),
    [
        ("4 days", "It takes 2.4 days.", False),
        ("£4", "It costs 4.", False),
        ("4", "It is free [4].", False),
        ("4", "It costs £4.", True),
        ("14 days", "It is 30 days, not 14 days.", False),
        ("5-10 days", "Between five and ten days.", True),
        ("18:00", "Il ferme à 18h.", True),
        ("costs £4", "It costs over £4.", False),
        ("over 18", "You must be 18.", False),
        ("14 days", "Within **14**\u202fdays.", True),
        ("2031", "It ends on 2031-01-05.", True),
        ("1 ticket", "Buy one ticket.", True),
        ("3.8", "It needs Python 3.8+.", True),
        ("valid", "It is invalid.", False),
        ("refundable", "It is non-refundable.", False),
        ("refund", "Refunds are quick.", True),
        ("Gebühr", "Die Servicegebühr entfällt.", True),
        ("member's card", "Show your member’s card.", True),
        ("__init__", "Call __init__ first.", True),
        ("utf-8", "It is `UTF-8`.", True),
        ("https://example.com/a", "See [this](https://example.com/a).", True),
    ],
)
def test_a_fact_is_stated_or_not(fact, answer, stated):
    assert score("required_facts", answer, required_facts=[fact]).passed is stated


def test_signs_that_are_part_of_a_name_count_in_an_exact_match():
    assert [score("exact_match", a, expected_answer="C++").score for a in ("c++.", "C#")] == [1, 0]


def test_a_literal_check_compares_the_text_as_written():
    check = {"type": "required_facts", "literal": True}
    assert score(check, "<think>114 days</think>", required_facts=["14 days"]).passed
    assert not score(check, "fourteen days", required_facts=["14 days"]).passed
