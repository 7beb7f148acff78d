"""`diff -c FILE TABLE` reads a table as its sweep would."""

import json
from datetime import UTC, datetime, timedelta

from bson import ObjectId

from tests.diff.commands import explained, report_of, run_diff, sqlite_sides, states


def config_of(directory, **pipeline):
    path = directory / "reconciler.yaml"
    path.write_text(json.dumps({"pipelines": {"shop": pipeline}}))
    return path


def test_the_tables_settings_apply(tmp_path):
    noon = datetime.now(UTC).replace(hour=12, minute=0, second=0, microsecond=0, tzinfo=None)
    tokyo, long_ago = str(noon + timedelta(hours=9, microseconds=400)), str(noon - timedelta(days=90))
    old = [(1, "paid", "a", tokyo), (2, "paid", "a", tokyo), (3, "paid", "a", tokyo), (4, "paid", "a", long_ago)]
    new = [(key, status, "b", str(noon), key == 3) for key, status in ((1, "paid"), (2, "PAID"), (3, "paid"), (5, ""))]
    columns = "id int PRIMARY KEY, status text, secret text, updated_at timestamp"
    url = sqlite_sides(tmp_path, columns, old, new, f"{columns}, _fivetran_deleted boolean")[0]
    settings = {"ignore_columns": ["secret"], "loader": "fivetran", "precision": "ms", "deletes": "ignore"}
    config = config_of(
        tmp_path,
        source={"url": url, "timezone": "Asia/Tokyo"},
        warehouse=url,
        tables={"old": {"warehouse_table": "new", "scope": {"column": "updated_at", "newer_than": "30d"}, **settings}},
    )
    report = report_of("-c", config, "shop.old")
    assert states(report) == {"changed": 1, "missing": 1}
    assert explained(report) == {"status": {"case_or_whitespace": 1}}
    assert (report["ignored"], report["only_in_new"]) == (["secret", "_fivetran_deleted"], [])

    unknown = run_diff("-c", config, "shop.olf")
    assert unknown.status == 2
    assert "did you mean shop.old" in unknown.err


def test_documents_against_a_table(mongo, postgres, tmp_path):
    ids, at = [ObjectId() for _ in range(3)], datetime(2025, 6, 1, 10, 0, 0, 250_000)
    mongo.db.users.insert_many({"_id": id_, "name": "Ann", "tags": ["a", 1], "updatedAt": at} for id_ in ids)
    postgres.execute("CREATE TABLE users (id text PRIMARY KEY, name text, tags jsonb, updated_at timestamp)")
    rows = [(str(ids[0]), "Ann", at), (str(ids[1]), "ANN", at + timedelta(hours=2))]
    postgres.executemany("""INSERT INTO users VALUES (%s, %s, '["a", 1]', %s)""", rows)
    report = report_of("-c", config_of(tmp_path, source=mongo.url, warehouse=postgres.url), "users")
    assert states(report) == {"changed": 1, "missing": 1}
    assert explained(report) == {"name": {"case_or_whitespace": 1}, "updatedAt": {"time_shift": 1}}
    assert states(report_of(mongo.url, "users", postgres.url, "users")) == states(report)
