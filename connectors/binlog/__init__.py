"""Maxwell's and Canal's events. Both read MySQL's binlog, and write each row as a JSON object."""

from connectors.binlog.canal import Canal
from connectors.binlog.maxwell import Maxwell

__all__ = ["Canal", "Maxwell"]
