"""The systems that answer a case."""
