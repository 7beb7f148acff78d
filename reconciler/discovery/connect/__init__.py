"""Reads a pipeline's connectors from Kafka Connect, and works out from their settings where each table goes."""
