"""The steps of a run, as plain functions over its staged tables."""
