"""Asking a target and scoring its answers, for a run or for anything else."""
