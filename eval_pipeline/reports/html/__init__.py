"""The report as one web page, which asks the network for nothing."""
