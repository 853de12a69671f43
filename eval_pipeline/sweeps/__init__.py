"""Runs of one suite under each combination of some settings."""
