"""The test by which a sweep chooses, against all arrangements of signs, and its error rates."""

from itertools import product

import numpy as np
import pytest
from scipy import stats
from sweeps import winners

from eval_pipeline.gate.best_of import MARGIN, leads


def test_it_agrees_with_a_count_of_every_arrangement():
    gains = np.random.default_rng(1).normal(0.4, 1, (4, 12))
    scaled = gains / np.linalg.norm(gains, axis=1, keepdims=True)
    best = (np.array([*product((1, -1), repeat=12)]) @ scaled.T).max(axis=1)
    exact = [min(MARGIN * (best >= total - 1e-9).mean(), 1) for total in scaled.sum(axis=1)]
    assert [each.p_ahead for each in leads(gains, 0.05)] == pytest.approx(exact, abs=0.015)


def test_copies_of_one_candidate_count_as_one_however_many_the_cases():
    gains = np.random.default_rng(2).normal(0.03, 1, 5000)
    alone = MARGIN * stats.ttest_1samp(gains, 0, alternative="greater").pvalue
    assert leads([gains] * 20, 0.05)[0].p_ahead == pytest.approx(alone, abs=0.015)


def test_the_cases_that_would_tell_mostly_do():
    rng = np.random.default_rng(3)
    seen = np.repeat([1.0, -1.0, 0.0], [15, 10, 25])
    needed = round(50 * leads([seen], 0.05)[0].times_the_cases)
    told = [leads([rng.choice(seen, needed)], 0.05)[0].p_ahead <= 0.05 for _ in range(60)]
    assert 0.65 < np.mean(told) < 0.95


@pytest.mark.integration
def test_luck_seldom_wins_and_a_real_lead_mostly_does():
    assert len(winners(60, 0.7, 0)) <= 8 and winners(30, 0.7, 0.15).count(0) >= 20
