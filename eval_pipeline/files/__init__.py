"""Reading and writing files: text, YAML, JSON Lines, atomic replacement."""
