"""What MySQL's catalogue says of writes and of indexes."""

# update_time has whole seconds, so a write in the second that is still going on might not move it again. The hint then
# holds the time of day too, and so differs at the next call.
CHANGE_HINTS = """
SELECT table_schema, table_name,
       CONCAT_WS(' ', create_time, update_time, auto_increment, table_rows,
                 IF(update_time >= NOW() - INTERVAL 1 SECOND, NOW(6), NULL))
FROM information_schema.tables WHERE table_type != 'VIEW' AND table_schema IN ({})
"""
TABLES = "SELECT table_name, NULL FROM information_schema.tables WHERE table_type != 'VIEW' AND table_schema = {}"
INDEXED_COLUMNS = """
SELECT table_name, column_name FROM information_schema.statistics
WHERE seq_in_index = 1 AND index_type IN ('BTREE', 'HASH') AND table_schema = {}
"""
