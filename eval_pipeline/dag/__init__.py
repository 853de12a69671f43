"""Dagster assets round the stages, and the instance they run on."""
