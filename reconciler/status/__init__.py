"""What we tell users: verdicts, gaps, stories and advice, and their types."""
