"""The signal that has a connector send a table's findings again."""
