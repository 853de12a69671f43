"""The process that we run in: its threads, its children, its packages and its secrets."""
