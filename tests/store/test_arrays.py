from datetime import UTC

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eval_pipeline.store.arrays import TEXTS, TIME, array_of, values_of

VALUES = {
    pa.string(): st.text(),
    pa.int64(): st.integers(-(2**63), 2**63 - 1),
    pa.float64(): st.floats(allow_nan=False) | st.integers(-1000, 1000),
    pa.bool_(): st.booleans(),
    pa.binary(): st.binary(),
    TIME: st.datetimes(timezones=st.just(UTC)),
    TEXTS: st.lists(st.text(), max_size=3),
}


@given(st.data())
def test_an_array_is_the_one_that_arrow_makes(data):
    type = data.draw(st.sampled_from([*VALUES]))
    values = data.draw(st.lists(st.none() | VALUES[type], max_size=12))
    made = array_of(values, type)
    made.validate(full=True)
    assert made.equals(pa.array(values, type)) and values_of(made) == values


@pytest.mark.parametrize(
    ("value", "type"), [(1, pa.string()), ("1", pa.float64()), (2**63, pa.int64()), ([1], TEXTS)]
)
def test_a_value_that_does_not_fit_is_refused(value, type):
    with pytest.raises((pa.ArrowException, OverflowError)):
        array_of([value], type)
