"""`explain --fix`: cures for what failed, each tried as a variant of the system."""
