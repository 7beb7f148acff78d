"""The engine with its ports plugged in: on one machine, in a cluster, and for one sweep."""
