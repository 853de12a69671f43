import gc

import pytest

from eval_pipeline.runtime.garbage import SELDOM, seldom_collecting


@pytest.mark.parametrize(("own", "meanwhile"), [(700, SELDOM[0]), (0, 0), (10**6, 10**6)])
def test_the_callers_thresholds_are_only_raised_and_come_back(own, meanwhile):
    before = gc.get_threshold()
    gc.set_threshold(own, 10, 10)
    try:
        with pytest.raises(KeyError), seldom_collecting():
            assert gc.get_threshold()[0] == meanwhile
            raise KeyError
        assert gc.get_threshold() == (own, 10, 10)
    finally:
        gc.set_threshold(*before)
