"""Writing cases from the corpus, and redoing them when it changes."""
