"""Judges, which list an answer's claims with a verdict each."""
