"""The migration that docs/migrations.md walks through. `python -m tests.diff.migration FILE` writes it to SQLite."""

import contextlib
import random
import sqlite3
import sys
from datetime import datetime, timedelta

ROWS = 20_000
_COLUMNS = """order_id integer, customer text, status text, coupon text, amount decimal(12,2),
    paid_at timestamp, updated_at timestamp"""
_NAMES = ["Ana Souza", "Ben Okafor", "Chen Wei", "Dara Novak", "Elif Kaya", "Finn Berg"]
_START, _BACKFILL = datetime(2026, 3, 1), datetime(2026, 3, 12, 2)
_END = _START + timedelta(days=30)


def write(path):
    chance = random.Random(7)
    old, new = [], []
    for number in range(ROWS):
        updated = _START + timedelta(seconds=int((_END - _START).total_seconds()) * number // ROWS)
        row = {
            "order_id": 100_000 + number,
            "customer": chance.choice(_NAMES),
            "status": chance.choice(["paid", "shipped", "delivered"]),
            "coupon": chance.choices([None, "SPRING10", ""], [80, 19.7, 0.3])[0],
            "amount": chance.randrange(500, 30_000) / 100,
            "paid_at": updated - timedelta(seconds=chance.randrange(60, 4000)),
            "updated_at": updated,
        }
        old.append(row)
        if updated < _END - timedelta(minutes=45):
            new.append(_loaded(row, chance) | {"_sdc_sequence": number})
    new += [row | {"status": "pending", "_sdc_sequence": -1} for row in new[::100]]
    with contextlib.closing(sqlite3.connect(path)) as connection, connection:
        for name, extra, rows in (("orders_batch", "", old), ("orders_stream", ", _sdc_sequence integer", new)):
            connection.execute(f"CREATE TABLE {name} ({_COLUMNS}{extra})")
            values = [[str(v) if isinstance(v, datetime) else v for v in row.values()] for row in rows]
            connection.executemany(f"INSERT INTO {name} VALUES ({', '.join('?' * len(rows[0]))})", values)


def _loaded(row, chance):
    row = row | {"coupon": row["coupon"] or None}
    day = row["updated_at"].day
    if day in (8, 9) and chance.random() < 0.08:
        row["updated_at"] = _BACKFILL
    if day >= 29 and chance.random() < 0.12:
        row["paid_at"] += timedelta(hours=1)
    if day == 17 and chance.random() < 0.006:
        row["amount"] = round(row["amount"] - 4.9, 2)
    return row


if __name__ == "__main__":
    write(sys.argv[1])
