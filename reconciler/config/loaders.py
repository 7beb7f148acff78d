"""What well-known loaders add to a warehouse table."""

from typing import Any

PRESETS: dict[str, dict[str, Any]] = {
    "debezium": {"deleted_when": "__deleted", "ignore": ["__*"]},
    "stitch": {"deleted_when": "_sdc_deleted_at", "latest_by": "_sdc_sequence", "ignore": ["_sdc_*"]},
    "fivetran": {"deleted_when": "_fivetran_deleted", "ignore": ["_fivetran_*"]},
    "airbyte": {"deleted_when": "_ab_cdc_deleted_at", "latest_by": "_ab_cdc_cursor", "ignore": ["_ab_*", "_airbyte_*"]},
    # Airbyte's PostgreSQL source writes no `_ab_cdc_cursor`.
    "airbyte-postgres": {
        "deleted_when": "_ab_cdc_deleted_at",
        "latest_by": "_ab_cdc_lsn",
        "ignore": ["_ab_*", "_airbyte_*"],
    },
    # The Snowflake connector reads RECORD_METADATA as the Kafka offset that it holds.
    "snowflake-kafka": {
        "deleted_when": "__deleted",
        "latest_by": "record_metadata",
        "ignore": ["__*", "record_metadata"],
    },
    "peerdb": {"deleted_when": "_peerdb_is_deleted", "latest_by": "_peerdb_version", "ignore": ["_peerdb_*"]},
    "clickhouse": {"deleted_when": "is_deleted", "latest_by": "_version", "ignore": ["is_deleted", "_version"]},
}
