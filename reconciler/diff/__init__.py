"""Divergence reports on two tables or queries."""
