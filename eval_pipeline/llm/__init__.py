"""Language models: the extractive one, and hosted ones with their cache, prices and budget."""
