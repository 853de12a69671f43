"""SQL over the store. DuckDB opens in memory over the files, so it locks nothing."""

import glob
from typing import Any

import duckdb
import pyarrow as pa

from eval_pipeline.errors import InputError
from eval_pipeline.store.derived import DERIVED
from eval_pipeline.store.store import Store
from eval_pipeline.store.tables import (
    ATTRIBUTIONS,
    CHANGES,
    REGRESSIONS,
    RUNS,
    STAGED_AND_KEPT,
    Table,
)

_OF_PAIRS: tuple[Table[Any], ...] = (CHANGES, ATTRIBUTIONS)
VIEWS: tuple[Table[Any], ...] = (RUNS, *STAGED_AND_KEPT, REGRESSIONS, *_OF_PAIRS)


def query(store: Store, sql: str, parameters: list[Any] | None = None) -> pa.Table:
    try:
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
            connection.execute("SET TimeZone = 'UTC'")
            _create_views(connection, store)
            rows = connection.sql(sql, params=parameters or None)
            if rows is None and not connection.extract_statements(sql):
                raise InputError("The query is empty. Try: SELECT * FROM runs")
            return pa.table({}) if rows is None else rows.to_arrow_table()
    except duckdb.CatalogException as error:
        views = ", ".join([*(table.name for table in VIEWS), *DERIVED])
        raise InputError(f"{error}\nThe views are: {views}.") from error
    except duckdb.Error as error:
        raise InputError(str(error)) from error


def _create_views(connection: duckdb.DuckDBPyConnection, store: Store) -> None:
    # One listing serves every view, so a run that lands meanwhile is in all of them or in none.
    runs = store.run_folders()
    pairs = sorted((store.root / "comparisons").glob("*"))
    for table in VIEWS:
        files = [] if table in _OF_PAIRS else [table.file(folder) for folder in runs]
        files = [file for file in files if not table.optional or file.exists()]
        files += (file for folder in pairs if (file := table.file(folder)).exists())
        keys = ("run_id", "suite", *["baseline_run_id"] * (table in _OF_PAIRS))
        rows = empty = connection.from_arrow(table.arrow([], **dict.fromkeys(keys, "")))
        if files:
            paths = [glob.escape(str(file)) for file in files]
            rows = connection.read_parquet(paths, union_by_name=True, hive_partitioning=False)
            # Every file may be older than a column.
            if added := [name for name in empty.columns if name not in rows.columns]:
                nulls = (duckdb.ConstantExpression(None).alias(name) for name in added)
                rows = rows.project(duckdb.StarExpression(), *nulls)
        rows.create_view(table.name)
    for name, sql in DERIVED.items():
        connection.sql(sql).create_view(name)
