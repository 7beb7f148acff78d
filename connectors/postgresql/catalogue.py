"""What is asked of PostgreSQL's catalogue."""

TABLES = """
SELECT c.oid, c.relname, c.relkind, c.relispartition, c.reltuples::int8,
       has_schema_privilege(n.oid, 'USAGE') AND has_any_column_privilege(c.oid, 'SELECT'),
       row_security_active(c.oid), c.relispopulated
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE n.nspname = {} AND c.relkind IN ('r', 'p', 'v', 'm', 'f') ORDER BY c.relname
"""
# The last field says that a value may be long enough to be stored out of line, where the log does not repeat it.
COLUMNS = """
WITH RECURSIVE typed AS (
    SELECT attrelid, attnum, atttypid AS type, atttypmod AS modifier FROM pg_attribute
    WHERE attrelid = ANY ('{{{}}}'::oid[]) AND attnum > 0 AND NOT attisdropped
  UNION ALL
    SELECT attrelid, attnum, typbasetype, typtypmod FROM typed JOIN pg_type t ON t.oid = type AND typtype = 'd'
)
SELECT attrelid, attname, format_type(type, modifier), attnotnull, pg_get_expr(adbin, adrelid),
       attstorage IN ('x', 'e') AND modifier NOT BETWEEN 0 AND 500 AND relkind IN ('r', 'p') AND relreplident != 'f'
FROM typed JOIN pg_type t ON t.oid = type AND typtype != 'd' JOIN pg_attribute USING (attrelid, attnum)
JOIN pg_class c ON c.oid = attrelid
LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
ORDER BY attrelid, attnum
"""
UNIQUE_INDEXES = """
SELECT indrelid, i.relname, indisprimary, indisreplident, attname
FROM pg_index JOIN pg_class i ON i.oid = indexrelid CROSS JOIN generate_series(0, indnkeyatts - 1) AS place
LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[place]
WHERE indrelid = ANY ('{{{}}}'::oid[]) AND indisunique AND (indisvalid OR indisprimary) AND indpred IS NULL
ORDER BY indexrelid, place
"""
DESCENDANTS = """
SELECT n.nspname, c.relname, pn.nspname, p.relname, c.relispartition, c.relkind != 'p'
FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid JOIN pg_namespace n ON n.oid = c.relnamespace
JOIN pg_class p ON p.oid = inhparent JOIN pg_namespace pn ON pn.oid = p.relnamespace
WHERE c.relkind IN ('r', 'p', 'f') AND c.relpersistence != 't' ORDER BY 1, 2, inhseqno
"""
LEADING_COLUMNS = """
SELECT attname FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0]
JOIN pg_class i ON i.oid = indexrelid JOIN pg_am am ON am.oid = i.relam
WHERE indrelid = to_regclass({}) AND amname = 'btree' AND indisvalid AND indpred IS NULL
"""
