"""A stand-in for Redshift: PostgreSQL, behind a proxy that refuses what Amazon's developer guide rules out."""

import contextlib
import re
import socket
import socketserver
import struct
import threading

from tests.stack.server import PASSWORD, USER

_SETTINGS = "timezone|datestyle|extra_float_digits|query_group|statement_timeout|search_path"
_FUNCTIONS = "string_agg|array_\\w+|encode|decode|format|format_type|convert_\\w+|generate_series|to_jsonb?|int8send"
# By the guide's page: what a statement must not hold, once its strings and quoted names are taken out.
_RULED_OUT = {
    "COPY": r"\bCOPY\b",
    "FETCH, on a single node": r"\bFETCH\s+(FORWARD\s+)?(ALL|(?!1000\b)\d{4,})",
    "DECLARE": r"\bDECLARE \w+ (BINARY|SCROLL|NO SCROLL)|\bWITH HOLD\b",
    "Configuration reference": rf"\bSET\s+(LOCAL\s+)?+(?!({_SETTINGS})\b)",
    "Unsupported PostgreSQL functions": rf"\b({_FUNCTIONS}|has_any_column_privilege)\s*\(|\bDISTINCT FROM\b",
    "Unsupported PostgreSQL features": r"\bARRAY\s*\[|\w\[|\(\s*VALUES\b|\bROW\s*\(|,\s*\"\"\)\s*IN\b",
    "Collation sequences, and Literals": r"\bCOLLATE \"|\bE''",
    "Unsupported PostgreSQL data types": r"(::|\bAS\s+)(bytea|jsonb?|uuid)\b",
    "System catalog tables, as in PostgreSQL 8.0": r"\b(relispartition|relispopulated|row_security_active)\b",
}
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.|'')*'|"(?:[^"]|"")*"|--[^\n]*""", re.DOTALL)
_TYPE_NUMBERS = {17: 6551, 3802: 4000}  # bytea stands for VARBYTE, and jsonb for SUPER.
_TYPE_NAME = "CASE domain_name WHEN 'varbyte' THEN 'binary varying' WHEN 'super' THEN 'super' ELSE data_type END"
_REDSHIFT_OBJECTS = f"""
CREATE SCHEMA redshift;
CREATE DOMAIN redshift.super AS jsonb;
CREATE DOMAIN redshift.varbyte AS bytea;
CREATE VIEW redshift.svv_tables AS SELECT table_schema, table_name, table_type FROM information_schema.tables;
CREATE VIEW redshift.svv_columns AS SELECT table_schema, table_name, column_name, ordinal_position, is_nullable,
    {_TYPE_NAME} AS data_type, character_maximum_length, numeric_precision, numeric_scale
    FROM information_schema.columns;
CREATE FUNCTION redshift.to_hex(bytea) RETURNS text RETURN encode($1, 'hex');
CREATE FUNCTION redshift.from_hex(text) RETURNS bytea RETURN decode($1, 'hex');
CREATE FUNCTION redshift.json_parse(text) RETURNS jsonb RETURN $1::jsonb;
CREATE FUNCTION redshift.json_serialize(jsonb) RETURNS text RETURN $1::text;
CREATE FUNCTION redshift.datediff(text, timestamp, timestamp) RETURNS int8 RETURN extract(epoch FROM $3 - $2) * 1e6;
CREATE FUNCTION redshift.datediff(text, time, time) RETURNS int8 RETURN extract(epoch FROM $3 - $2) * 1e6;
GRANT USAGE ON SCHEMA redshift TO PUBLIC;
GRANT SELECT ON ALL TABLES IN SCHEMA redshift TO PUBLIC;
"""


class RedshiftStandIn(socketserver.ThreadingTCPServer):
    """Serves one PostgreSQL database of the stack. `refused` lists the statements that Redshift would not take."""

    daemon_threads = True

    def __init__(self, postgres):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.postgres, self.refused = postgres, []
        self.url = f"redshift://{USER}:{PASSWORD}@127.0.0.1:{self.server_address[1]}/{postgres.name}"
        postgres.execute(_REDSHIFT_OBJECTS)
        # In Redshift a backslash is always an escape.
        for setting in "search_path = public, redshift", "standard_conforming_strings = off":
            postgres.execute(f"ALTER DATABASE {postgres.name} SET {setting}")

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def translated(self, sql):
        """The statement as PostgreSQL needs it, or one that fails."""
        bare = _QUOTED.sub(lambda quoted: quoted[0][0] * 2, sql)
        if page := next((page for page, sign in _RULED_OUT.items() if re.search(sign, bare, re.IGNORECASE)), None):
            self.refused.append(sql)
            return f"DO $$ BEGIN RAISE feature_not_supported USING message = 'ruled out by {page}'; END $$"
        sql = sql.replace("SET LOCAL query_group", "SET LOCAL application_name")
        sql = sql.replace("JSON_SERIALIZE(", "redshift.json_serialize(")
        return sql.replace("DATEDIFF(MICROSECOND,", "DATEDIFF('microsecond',")


class _Relay(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        postgres = self.server.postgres
        with socket.create_connection((postgres.host, postgres.port)) as upstream, contextlib.suppress(OSError):
            upstream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._answer, args=(upstream,), daemon=True).start()
            while len(start := _body(self.rfile)) == 4:  # It asks for TLS or for GSSAPI, and gets neither.
                self.wfile.write(b"N")
            upstream.sendall(_framed(start))
            while kind := self.rfile.read(1):
                body = _body(self.rfile)
                if kind in (b"Q", b"P"):  # A simple query, or a statement to parse, which begins with its name.
                    parts = body.split(b"\0")
                    parts[kind == b"P"] = self.server.translated(parts[kind == b"P"].decode()).encode()
                    body = b"\0".join(parts)
                upstream.sendall(kind + _framed(body))
            upstream.shutdown(socket.SHUT_RDWR)

    def _answer(self, upstream):
        with contextlib.suppress(OSError), upstream.makefile("rb") as replies:
            while kind := replies.read(1):
                body = _body(replies)
                self.connection.sendall(kind + _framed(_with_redshift_types(body) if kind == b"T" else body))
            self.connection.shutdown(socket.SHUT_RDWR)


def _with_redshift_types(description):
    """Each column of a result is its name, and then 18 bytes of which the seventh to tenth are its type."""

    def retyped(field):
        (number,) = struct.unpack("!I", field[2])
        return field[1] + struct.pack("!I", _TYPE_NUMBERS.get(number, number)) + field[3]

    return description[:2] + re.sub(rb"([^\0]*\0.{6})(.{4})(.{8})", retyped, description[2:], flags=re.DOTALL)


def _body(stream):
    size = stream.read(4)
    return stream.read(struct.unpack("!I", size)[0] - 4) if size else b""


def _framed(body):
    return struct.pack("!I", len(body) + 4) + body
