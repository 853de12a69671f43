"""One run: what was asked for, the snapshot of its inputs, its state and its result."""
