"""Words, sentences, citations and refusals, in any script."""
