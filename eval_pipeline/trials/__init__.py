"""Runs of another commit or of other packages, each in a process of its own."""
