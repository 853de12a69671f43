"""Arrow's arrays from Python's values and back, without pandas.

`pa.array` imports pandas, and so does reading a time. That takes longer than most commands.
"""

from array import array
from collections.abc import Iterable, Sequence, Sized
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import accumulate, chain
from typing import Any

import numpy as np
import pyarrow as pa

TIME = pa.timestamp("us", "UTC")
TEXTS = pa.list_(pa.string())

_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
_IN_PLACE_OF_NULL = {
    pa.string(): "",
    pa.binary(): b"",
    pa.int64(): 0,
    pa.float64(): 0.0,
    pa.bool_(): False,
    TIME: _EPOCH,
    TEXTS: (),
}


def array_of(values: Sequence[Any], type: pa.DataType) -> pa.Array:
    """Return what `pa.array` would. Rare types, and values that do not fit, are left to it."""
    if (nulls := values.count(None)) == len(values):
        return pa.nulls(nulls, type)
    if type in _IN_PLACE_OF_NULL:
        filler = _IN_PLACE_OF_NULL[type]
        filled = [filler if each is None else each for each in values] if nulls else values
        valid = _bits([each is not None for each in values]) if nulls else None
        with suppress(TypeError, OverflowError):
            items = [array_of([*chain(*filled)], pa.string())] if type == TEXTS else None
            buffers = [valid, *_buffers(filled, type)]
            return pa.Array.from_buffers(type, len(values), buffers, nulls, children=items)
    return pa.array(values, type)


def _buffers(values: Sequence[Any], type: pa.DataType) -> list[pa.Buffer]:
    if type == pa.string():
        return _buffers([*map(str.encode, values)], pa.binary())
    if type == pa.binary():
        return [_offsets(values), pa.py_buffer(b"".join(values))]
    if type == TEXTS:
        return [_offsets(values)]
    if type == pa.bool_():
        return [_bits(values)]
    if type == TIME:
        values = [(each - _EPOCH) // _MICROSECOND for each in values]
    return [pa.py_buffer(array("d" if type == pa.float64() else "q", values))]


def _bits(flags: Sequence[bool]) -> pa.Buffer:
    return pa.py_buffer(np.packbits(np.array(flags), bitorder="little"))


def _offsets(parts: Iterable[Sized]) -> pa.Buffer:
    return pa.py_buffer(array("i", accumulate(map(len, parts), initial=0)))


def values_of(column: pa.Array) -> list[Any]:
    if column.type != TIME:
        return list(column.to_pylist())
    counts = column.view(pa.int64()).to_pylist()
    return [None if each is None else _EPOCH + each * _MICROSECOND for each in counts]
