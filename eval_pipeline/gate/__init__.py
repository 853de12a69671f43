"""Comparison with a baseline, and the verdict."""
