"""The built-in LlamaIndex engine."""
