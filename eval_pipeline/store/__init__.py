"""The record: Parquet tables, their SQL views, and baselines."""
