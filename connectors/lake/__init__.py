"""Iceberg and Delta tables, read from their files. Each format has its own extra, so none is imported here."""
