"""Scoring cases under mixes of two runs' inputs, to verify what caused a movement."""
