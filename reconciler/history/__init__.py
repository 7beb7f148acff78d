"""Each table's results, day by day."""
