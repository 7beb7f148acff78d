"""Our BigQuery SQL, resolved by ZetaSQL, Google's own analyser. The emulator accepts much that BigQuery would not."""

from datetime import date, datetime, timedelta
from decimal import Decimal
from types import SimpleNamespace

import pytest
from google.cloud.bigquery import SchemaField

from connectors import bigquery
from reconciler.core.catalogue import Table
from tests.connectors.sql_tables import opened
from tests.diff.commands import run_diff

pytestmark = pytest.mark.slow
URL = "bigquery://project/dataset?endpoint=http://127.0.0.1:9&anonymous=true"
# By BigQuery's type: ZetaSQL's name for it, and a key.
TYPES = {
    "INT64": ("INT64", -(2**63)),
    "FLOAT64": ("DOUBLE", 0.1),
    "NUMERIC": ("NUMERIC", Decimal("1.5")),
    "BIGNUMERIC": ("BIGNUMERIC", Decimal("1.5")),
    "BOOL": ("BOOL", True),
    "STRING": ("STRING", "it's\\\n"),
    "BYTES": ("BYTES", b"\0"),
    "DATE": ("DATE", date(2026, 3, 1)),
    "TIME": ("TIME", timedelta(hours=1)),
    "DATETIME": ("DATETIME", datetime(2026, 3, 1)),
    "TIMESTAMP": ("TIMESTAMP", datetime(2026, 3, 1)),
    "JSON": ("JSON", "{}"),
    "GEOGRAPHY": ("GEOGRAPHY", "POINT(1 2)"),
    "INTERVAL": ("INTERVAL", "0-0 1 0:0:0"),
}
# `orders` is also the table's name.
FIELDS = {"orders": "INT64"} | {f"a_{name.lower()}": name for name in TYPES}
COLUMNS = tuple(bigquery._column(SchemaField(name, type_)) for name, type_ in FIELDS.items())


@pytest.fixture(scope="module")
def analyse():
    from zetasql.api import Analyzer, CatalogBuilder, TableBuilder
    from zetasql.types import AnalyzerOptions, LanguageOptions, ProductMode, TypeKind, ZetaSQLBuiltinFunctionOptions

    language = LanguageOptions.maximum_features()
    language.product_mode = ProductMode.PRODUCT_EXTERNAL

    def catalogue(name, tables=(), catalogues=()):
        builder = CatalogBuilder(name)
        for table_name in tables:
            table = TableBuilder(table_name)
            for column, type_ in FIELDS.items():
                table.add_column(column, TypeKind[f"TYPE_{TYPES[type_][0]}"])
            builder.add_table(table.build())
        if name == "root":
            builder.with_builtin_functions(ZetaSQLBuiltinFunctionOptions(language_options=language))
        built = builder.build()
        built.catalog = list(catalogues)
        return built

    dataset = catalogue("dataset", ["orders", "copy"])
    root = catalogue("root", catalogues=[dataset, catalogue("project", catalogues=[dataset])])
    return Analyzer(AnalyzerOptions(language_options=language), root).analyze_statement


def test_the_analyser_refuses_what_bigquery_would(analyse):
    with pytest.raises(Exception, match="GEOGRAPHY"):
        analyse("SELECT a_geography = a_geography FROM dataset.orders")


def test_scans_look_ups_and_pieces(analyse, monkeypatch):
    table, sent = Table("dataset", "orders", COLUMNS, ("orders", "a_numeric")), []

    def refuse_the_first(sql, table):
        sent.append(sql)
        if len(sent) == 1:
            raise bigquery._TooLargeError
        return iter(())

    with opened(URL) as database:
        monkeypatch.setattr(database, "_batches", refuse_the_first)
        monkeypatch.setattr(database, "_dry_run", lambda *_: SimpleNamespace(total_bytes_processed=2 * 10**10))
        list(database.scan(table, COLUMNS))
        values = [value for _, value in TYPES.values()]
        list(database.fetch(database.filtered(table, "a_bool"), COLUMNS, COLUMNS[1:], [values]))
        for column, value in zip(COLUMNS[1:], values, strict=True):
            list(database.fetch(table, COLUMNS[:1], [column], [[value], [None]]))
    assert len(sent) == 4 + len(TYPES)
    for sql in sent:
        analyse(sql)


@pytest.mark.parametrize(
    "flags", [[], ["--latest-by", "a_int64", "--window-column", "a_date", "--since", "2026-01-01"]]
)
def test_the_query_that_diff_prints(analyse, monkeypatch, flags):
    monkeypatch.setattr(bigquery.BigQuery, "describe", lambda _, schema, names: [Table(schema, names[0], COLUMNS)])
    printed = run_diff(URL, "orders", URL, "copy", "--key", "orders,a_string", "--precision", "ms", *flags, "--sql")
    assert printed.status == 0, printed.err
    analyse(printed.out)
