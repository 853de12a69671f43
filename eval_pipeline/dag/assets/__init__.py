"""The Dagster assets, which are thin wrappers round the stages."""
