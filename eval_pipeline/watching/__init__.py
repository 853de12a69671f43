"""What runs with nobody there: when a run is due, and who hears of it."""
