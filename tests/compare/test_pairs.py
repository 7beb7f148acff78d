from concurrent.futures import ThreadPoolExecutor

import pytest

from reconciler.compare.engine import workspace
from reconciler.compare.pairs import Pair, pair_rows
from reconciler.core import keys
from reconciler.core.catalogue import ZERO_DATE_US
from reconciler.core.errors import ReconcilerError
from reconciler.core.plan import Side
from reconciler.verdict.observations import RowImage
from tests.compare.tables import ID, TABLE, batch, column, joined, plan_of

UPDATED_AT = column("timestamp", "updated_at")
NOTE, PRICE = column("text", "note"), column("decimal", "price")
PLAIN = Side(TABLE, (ID,), UPDATED_AT)
ABSENT = RowImage()


def pairs(plan, warehouse, source=(), now_us=0):
    read = [batch(plan.source, source)] if source else []
    return pair_rows(plan, [batch(plan.warehouse, warehouse)], read, now_us)


def test_every_key_of_either_side_is_paired():
    assert pairs(plan_of(PLAIN), [(1, 10), (2, None)], [(1, 11), (3, 30)]) == {
        b"1": Pair(RowImage(10, 1), RowImage(11, 1), (), False),
        b"2": Pair(RowImage(0, 1), ABSENT, (), False),
        b"3": Pair(ABSENT, RowImage(30, 1), (), False),
    }


def test_a_plan_needs_no_source_and_a_look_up_may_find_nothing():
    plan = plan_of(None, PLAIN)
    assert pairs(plan, [(1, 10)]) == {b"1": Pair(RowImage(10, 1), ABSENT, (), False)}
    assert pairs(plan, []) == pair_rows(plan, [], [], 0) == {}


def test_differing_columns_have_the_names_of_the_source():
    source = Side(TABLE, (ID,), compared=(NOTE, PRICE))
    warehouse = Side(TABLE, (ID,), compared=(column("text", "NOTE"), column("decimal", "PRICE")))
    found = pairs(plan_of(source, warehouse), [(1, "a", "1.0"), (2, "b", "2")], [(1, "a", "1"), (2, "b", "3")])
    assert {key: pair.differing for key, pair in found.items()} == {b"1": (), b"2": ("price",)}


def test_a_digest_moves_with_its_own_side_alone():
    plan = plan_of(Side(TABLE, (ID,), compared=(NOTE, column("text", "other"))))
    rows = [(1, "a", "b"), (2, "b", "a"), (3, "ab", ""), (4, "ab", None), (5, None, "ab")]
    alone = {key: pair.warehouse.digest for key, pair in pairs(plan, rows).items()}
    assert len(set(alone.values())) == 5
    assert pairs(plan, rows[:1], [(1, "x", "y")])[b"1"].warehouse.digest == alone[b"1"]


def test_null_key_parts_pair_with_each_other():
    plan = plan_of(Side(TABLE, (ID, NOTE)))
    found = pairs(plan, [(1, None), (1, "")], [(1, None)])
    assert {tuple(keys.decode(key)): pair.source.rows for key, pair in found.items()} == {("1", None): 1, ("1", ""): 0}


def test_repeated_rows_are_counted_unless_repeats_collapse():
    rows = [(1, 10), (1, 10), (2, 10), (2, 20), (2, 20), (None, 1), (None, 2)]
    fields = "new_rows, new_version"
    assert joined(PLAIN, [], PLAIN, rows, fields) == [(2, 10), (3, 20), (2, 2)]
    assert joined(PLAIN, [], PLAIN, rows, fields, collapse_repeats=True) == [(1, 10), (2, 20), (2, 2)]


@pytest.mark.parametrize(
    ("kind", "earlier", "later"),
    [
        ("int", None, -1),
        ("timestamp", 1, 2),
        ("decimal", "9", "10"),
        ("decimal", "1" * 30, "1" * 29 + "2"),
        ("decimal", "1740823200.000000001", "1740823200.000000002"),
        ("text", "9", "10"),
        ("text", "2025-03-01T10:00:00Z", "2025-03-01T10:00:00.5Z"),
        ("text", "2025-03-01T11:00:00+02:00", "2025-03-01T10:00:00Z"),
        ("text", "mysql-bin.000009", "mysql-bin.000010"),
        ("document", '{"$date": "2025-03-01T10:00:00Z"}', '{"$date": "2025-03-01T10:00:00.5Z"}'),
    ],
)
def test_the_latest_row_is_current(kind, earlier, later):
    warehouse = Side(TABLE, (ID,), UPDATED_AT, latest_by=column(kind))
    rows = [(1, 20, earlier), (1, 10, later), (1, 10, later), (2, 10, later), (2, 20, later)]
    found = pairs(plan_of(PLAIN, warehouse), rows)
    assert (found[b"1"].warehouse, found[b"2"].warehouse) == (RowImage(10, 1), RowImage(20, 2))


@pytest.mark.parametrize(
    ("kind", "unset", "deleted"),
    [
        ("bool", [False], [True]),
        ("int", [0], [1, -1]),
        ("decimal", ["0", "0.00"], ["1"]),
        ("text", ["", "false", "False", "0"], ["true", "2025-03-01"]),
        ("timestamp", [0, ZERO_DATE_US], [1]),
        ("binary", [b"\0"], [b"\1"]),
        ("document", ["false", '"false"'], ["true"]),
    ],
)
def test_a_soft_deleted_row_is_absent(kind, unset, deleted):
    warehouse = Side(TABLE, (ID,), deleted_when=column(kind))
    flags = [None, *unset, *deleted]
    found = pairs(plan_of(None, warehouse), list(enumerate(flags)))
    assert [flag for index, flag in enumerate(flags) if found[b"%d" % index].warehouse == ABSENT] == deleted


def test_a_delete_hides_earlier_rows_and_not_later_ones():
    warehouse = Side(TABLE, (ID,), UPDATED_AT, latest_by=column("int", "seq"), deleted_when=column("bool", "gone"))
    found = pairs(plan_of(PLAIN, warehouse), [(1, 10, 1, False), (1, 10, 2, True), (2, 10, 1, True), (2, 20, 2, False)])
    assert (found[b"1"].warehouse, found[b"2"].warehouse) == (ABSENT, RowImage(20, 1))


def test_the_source_decides_the_scope_where_it_has_the_row():
    plan = plan_of(Side(TABLE, (ID,), scope=UPDATED_AT), scope_us=100)
    warehouse = [(1, 899), (2, 950), (3, 899), (4, 900), (5, 899)]
    found = pairs(plan, warehouse, [(1, 950), (2, 899), (5, None), (6, 1)], now_us=1000)
    assert sorted(key for key, pair in found.items() if pair.out_of_scope) == [b"2", b"3", b"6"]


def test_look_ups_on_several_threads_keep_apart():
    plan = plan_of(PLAIN)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda number: pairs(plan, [(number, number)]), range(1, 13)))
    assert found == [{b"%d" % n: Pair(RowImage(n, 1), ABSENT, (), False)} for n in range(1, 13)]


def test_a_workspace_fetches_no_extension(tmp_path):
    with workspace(tmp_path) as db:
        settings = "current_setting('autoinstall_known_extensions'), current_setting('autoload_known_extensions')"
        assert db.execute(f"SELECT {settings}").fetchall() == [(False, False)]


def test_lack_of_memory_is_explained_and_leaves_no_files(tmp_path):
    with pytest.raises(ReconcilerError, match="raise the memory limit"), workspace(tmp_path, 10**7) as db:
        db.execute("SELECT list(range) FROM range(10000000)").fetchall()
    assert list(tmp_path.iterdir()) == []


def test_an_unusable_work_dir_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ReconcilerError, match=r"cannot write to .*file"), workspace(tmp_path / "file"):
        pass


@pytest.mark.parametrize(
    "pages", [[[1, 2], [2, 3]], [[1, 2, 2, 3]], [[3], [1, 2, 4], [2]], [[2, 1], [2]], [[1, None], [None]]], ids=str
)
def test_a_key_that_repeats_is_found_however_the_pages_fall(pages):
    held = pair_rows(plan_of(PLAIN), [batch(PLAIN, [(key, 10) for key in page]) for page in pages], [], 0)
    assert sorted(pair.warehouse.rows for pair in held.values())[-2:] == [1, 2]
