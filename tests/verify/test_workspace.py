import sys
from contextlib import closing

import pytest

from reconciler.core.errors import ReconcilerError
from reconciler.verify.workspace import KeptWorkspace

LIMIT = 64 * 10**6


def test_it_serves_any_number_of_tables_and_each_starts_empty():
    with closing(KeptWorkspace()) as kept:
        for number in range(sys.getrecursionlimit()):
            with kept.use(LIMIT) as db:
                db.execute(f"CREATE TEMP TABLE spool AS SELECT {number}")
                assert db.execute("FROM spool").fetchall() == [(number,)]


def test_a_table_that_does_not_fit_is_our_error_and_stops_no_other():
    with closing(KeptWorkspace()) as kept:
        with pytest.raises(ReconcilerError, match="does not fit in 64 MB"), kept.use(LIMIT) as db:
            db.execute("SELECT list(range) FROM range(100000000)").fetchall()
        with kept.use(LIMIT) as db:
            assert db.execute("SELECT 1").fetchall() == [(1,)]
