"""What a user does with stored runs, by a command or from Python."""
