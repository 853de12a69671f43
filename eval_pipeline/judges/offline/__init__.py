"""The `offline` judge: shared words, with a close look at numbers, negation and names.

docs/offline-judge.md says how it decides, and what it cannot see.
"""
