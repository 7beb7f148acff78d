"""What PostgreSQL's catalogue says of writes and of indexes."""

# The counters also move on a rollback, and reach the catalogue up to a minute late. A standby has none, and neither
# has a server with track_counts off, so there the log's position stands in for every table.
CHANGE_HINTS = """
SELECT nspname, relname, CASE
    WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn()::text
    WHEN NOT current_setting('track_counts')::boolean THEN pg_current_wal_lsn()::text
    ELSE concat_ws(' ', relfilenode, pg_stat_get_tuples_inserted(c.oid), pg_stat_get_tuples_updated(c.oid),
                   pg_stat_get_tuples_deleted(c.oid))
END
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE relkind IN ('r', 'p') AND nspname IN ({})
"""
# A partial index serves only some rows, and one that was not built to its end serves none.
INDEXED_COLUMNS = """
SELECT c.relname, attname
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
LEFT JOIN pg_index ON indrelid = c.oid AND indisvalid AND indpred IS NULL
LEFT JOIN pg_attribute ON attrelid = c.oid AND attnum = indkey[0]
WHERE c.relkind IN ('r', 'p', 'm') AND nspname = {}
"""
