"""The entry points of the child processes that we start."""
