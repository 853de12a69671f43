import pytest

from eval_pipeline.text.staleness import outdated

PAGE = """\
# Racks

Helmets can not be returned once the seal is broken. Racks suit loads <25 kg at -10 °C.

| Express | £9.95 | on 3 days |

See the [_guide_ for racks](https://example.com/guide) before you fit 12 bolts to the frame.
"""


@pytest.mark.parametrize(
    ("passage", "is_stale"),
    [
        ("Racks: Helmets can not be returned once the seal is bro", False),
        ("See the guide for racks before you fit 12 bolts to the frame.", False),
        ("Express, £9.95, on 3 days", False),
        ("Helmets can be returned once the seal is broken.", True),
        ("Helmets can not be returned. Racks suit loads", True),
        ("Racks suit loads >25 kg at -10 °C.", True),
        ("Racks suit loads <25 kg at 10 °C.", True),
        ("| Express | €9.95 | on 3 days |", True),
        ("See the guide for racks before you fit 3 bolts to the frame.", True),
    ],
)
def test_a_changed_word_or_sign_is_stale_and_markup_is_not(passage, is_stale):
    assert bool(outdated(passage, PAGE, None)) == is_stale
