"""Suites from the files of other tools, one module for each."""
