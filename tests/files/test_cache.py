import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from eval_pipeline.files.cache import Cache


def test_a_lookup_does_not_wait_for_a_write_and_sees_it_afterwards(tmp_path):
    cache = Cache(tmp_path / "cache.sqlite")
    cache.put({"old": b"1"})
    with ThreadPoolExecutor() as pool, closing(sqlite3.connect(tmp_path / "cache.sqlite")) as other:
        other.execute("BEGIN IMMEDIATE")
        write = pool.submit(cache.put, {"new": b"2"})
        with pytest.raises(TimeoutError):
            write.result(0.2)
        assert pool.submit(cache.get, ["old", "new"]).result(20) == {"old": b"1"}
    assert cache.get(["old", "new"]) == {"old": b"1", "new": b"2"}
