"""What the user is told: errors, notices and progress."""
