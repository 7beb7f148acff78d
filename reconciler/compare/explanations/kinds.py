"""The kinds of explanation. To add one, write a function that returns a Test, and list it in KINDS.

A test is DuckDB SQL over the rows in which one column differs:

    old, new          the values as they are shown, or NULL
    old_us, new_us    microseconds, if the column holds dates or times
    behind            the row changed in old after the last change that new holds

A row goes to the first kind whose test holds. A kind names a cause, and does not excuse it: see `Severity`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeAlias

from reconciler.compare import moments
from reconciler.core import versions
from reconciler.core.catalogue import ZERO_DATE_US, Column, Kind
from reconciler.core.versions import SECOND

Severity: TypeAlias = Literal["unexplained", "harmful", "harmless"]
"""No cause is known; the cause is known and the value is wrong; or the value has only lost digits of no weight."""

NOT_REFRESHED_YET = "not_refreshed_yet"
LATE_OR_STOPPED = "The loader is late, or has stopped."
HIDDEN = "(hidden)"
MANY = 5
"""Rows that must share a value before it counts as a pattern."""

_FEWEST_CUTS = 3
_MINUTE = 60 * SECOND
_DAY = 1440 * _MINUTE
_ZONE_STEP = 15 * _MINUTE
_NUMBERS = (Kind.INT, Kind.DECIMAL, Kind.FLOAT)
_MOMENTS = (Kind.TIMESTAMP, Kind.DATE)
_PLACEHOLDER = "__debezium_unavailable_value"
_BOTH_WAYS = (("old", "new"), ("new", "old"))


@dataclass(frozen=True)
class Subject:
    """The column that differs."""

    old: Column
    new: Column
    unit_us: int = 1
    """The precision at which its times were compared."""
    paired: int = 0
    """Rows that both sides have, equal ones included."""
    newest_us: int | None = None
    """The last change that new holds, if this is the column that dates a row."""
    redact: bool = False

    def quote(self, value: str) -> str:
        """Every value that a sentence names goes through this."""
        return HIDDEN if self.redact else value

    def has(self, *kinds: Kind) -> bool:
        """A schemaless field may hold anything."""
        return any(column.kind in (*kinds, Kind.DOCUMENT) for column in (self.old, self.new))


@dataclass(frozen=True)
class Test:
    holds: str
    says: Callable[[list[str]], str]
    """Takes the details, the commonest first."""
    detail: str = "''"
    pattern: str | None = None
    """For a test that can hold by chance: what must be true of all rows with one detail, as in HAVING."""
    among: str | None = None
    """For the same reason: of the rows for which this is true, the test must hold on half."""
    severity: Severity = "harmful"


def row_not_refreshed(subject: Subject) -> Test:
    return Test("behind", lambda _: f"The row changed in old after the last change that new holds. {LATE_OR_STOPPED}")


def toast_placeholder(subject: Subject) -> Test:
    forms = (_PLACEHOLDER, _PLACEHOLDER.encode().hex())
    found = {side: " OR ".join(f"contains({side}, '{form}')" for form in forms) for side in ("old", "new")}
    return Test(
        f"coalesce({found['old']}, false) <> coalesce({found['new']}, false)",
        lambda sides: f"{sides[0].title()} holds Debezium's placeholder for a large value that an update left out.",
        detail=f"CASE WHEN {found['new']} THEN 'new' ELSE 'old' END",
    )


def zero_date(subject: Subject) -> Test | None:
    if not subject.has(*_MOMENTS):
        return None
    cases = [
        (
            f"({a}_us = {ZERO_DATE_US} OR starts_with({a}, '0000-00-00')) AND {stand_in}",
            f"{a.title()} holds the zero date 0000-00-00, and {b} holds {name}.",
        )
        for a, b in _BOTH_WAYS
        for name, stand_in in (
            ("NULL", f"{b} IS NULL"),
            ("1970-01-01", f"{b}_us = 0"),
            ("0001-01-01", f"{b}_us = {versions.MIN_US}"),
        )
    ]
    return _cases(cases)


def empty_vs_null(subject: Subject) -> Test:
    says = "{} holds an empty value, and {} holds NULL."
    return _cases([(f"{a} = '' AND {b} IS NULL", says.format(a.title(), b)) for a, b in _BOTH_WAYS])


def null_became_default(subject: Subject) -> Test:
    """The default is a declared one or the type's zero, or else one value that many NULLs became."""
    defaults = ["new IN ('0', 'false', '[]', '{}')", "new_us = 0"]
    if subject.has(*_NUMBERS):
        defaults.append("try_cast(new AS DOUBLE) = 0")
    for default in {subject.old.default, subject.new.default} - {None}:
        literal = quoted(str(default))
        defaults.append(f"new = {literal}")
        for kinds, type_ in ((_NUMBERS, "DECIMAL(38, 18)"), ((Kind.BOOL,), "BOOLEAN"), (_MOMENTS, "TIMESTAMP")):
            if subject.has(*kinds):
                defaults.append(f"try_cast(new AS {type_}) = try_cast({literal} AS {type_})")
    return Test(
        "old IS NULL AND new IS NOT NULL",
        lambda values: f"Old holds NULL, and new the default {subject.quote(_either([repr(v[:40]) for v in values]))}.",
        detail="new",
        pattern=f"bool_or({_any(*defaults)}) OR (count(*) >= {MANY} AND count(*) >= 0.9 * sum(count(*)) OVER ())",
    )


def became_null(subject: Subject) -> Test:
    says = "Old holds a value, and new holds NULL. That is a symptom: the cause is not known."
    return Test("old IS NOT NULL AND new IS NULL", lambda _: says, severity="unexplained")


def time_precision_loss(subject: Subject) -> Test | None:
    if not subject.has(Kind.TIMESTAMP, Kind.TIME):
        return None
    units = {"seconds": SECOND, "milliseconds": 1000}
    if Kind.DATE in (subject.old.kind, subject.new.kind):
        units = {"days": _DAY}
    cases = [
        (_coarsened(f"{a}_us", f"{b}_us", unit), f"{b.title()} holds {a}''s time cut or rounded to whole {name}.")
        for name, unit in reversed(units.items())
        for a, b in _BOTH_WAYS
    ]
    return _cases(cases, severity="harmful" if "days" in units else "harmless")


def backfill_timestamp(subject: Subject) -> Test | None:
    """A job stamps rows of very different ages within one minute."""
    if not subject.has(Kind.TIMESTAMP):
        return None
    old_spread, new_spread = "max(old_us) - min(old_us)", "max(new_us) - min(new_us)"
    return Test(
        f"{_in_calendar()} AND new_us > old_us",
        lambda minutes: (
            "In new, these rows share one later time, "
            f"{subject.quote(_either([_show(int(minute))[:16] for minute in minutes]) + ' UTC')}, "
            "as when a job loads them again and stamps them."
        ),
        detail=f"new_us - new_us % {_MINUTE}",
        pattern=(
            f"count(*) >= greatest({MANY}, any_value(differing) / 100) AND ({old_spread} > 10 * ({new_spread}) "
            f"OR {new_spread} = 0 AND min(new_us - old_us) > {_DAY})"
        ),
    )


def zone_shift(subject: Subject) -> Test | None:
    """Whole quarters of an hour, up to a day. One in 900 unrelated times in seconds is that by chance."""
    if not subject.has(*_MOMENTS, Kind.TIME):
        return None
    offset = f"(round((new_us - old_us) / {_ZONE_STEP})::BIGINT * {_ZONE_STEP})"
    shifted = f"(old_us + {offset})"
    same = [f"{shifted} = new_us"]
    if subject.unit_us > 1:
        same += [_coarsened(shifted, "new_us", subject.unit_us), _coarsened("new_us", shifted, subject.unit_us)]
    holds = f"CASE WHEN {_in_calendar()} THEN abs({offset}) BETWEEN 1 AND {_DAY} AND {_any(*same)} END"
    return Test(holds, _says_shift, offset, f"count(*) >= any_value(differing) / 100 AND {_not_only_newest(subject)}")


def time_not_refreshed(subject: Subject) -> Test | None:
    if subject.newest_us is None:
        return None
    newest = subject.quote(f"{_show(subject.newest_us)} UTC")
    return Test(
        f"{_in_calendar()} AND old_us > {subject.newest_us} AND new_us < old_us",
        lambda _: f"The row changed in old after {newest}, the last change that new holds. {LATE_OR_STOPPED}",
    )


def constant_shift(subject: Subject) -> Test | None:
    if not subject.has(*_MOMENTS, Kind.TIME):
        return None
    pattern = f"count(*) >= greatest({MANY}, any_value(differing) / 2)"
    return Test(f"{_in_calendar()} AND old_us <> new_us", _says_shift, "new_us - old_us", pattern)


def integer_wrap(subject: Subject) -> Test | None:
    """Narrow widths only where a column declares them: one in 256 unrelated numbers wraps at 8 bits."""
    if not subject.has(Kind.INT, Kind.DECIMAL):
        return None
    widths = {32, 64} | {c.bits for c in (subject.old, subject.new) if c.kind is Kind.INT and c.bits and c.bits < 64}
    old, new = (
        f"try_cast(regexp_extract({side}, '^(-?\\d{{1,36}})(\\.0*)?$', 1) AS HUGEINT)" for side in ("old", "new")
    )
    cases = [
        (
            f"{old} <> {new} AND ({old} - {new}) % {2**bits}::HUGEINT = 0 "
            f"AND {_any(*(f'{side} BETWEEN {-(2 ** (bits - 1))} AND {2**bits - 1}' for side in (old, new)))}",
            f"The number overflowed a {bits}-bit integer and wrapped around.",
        )
        for bits in sorted(widths, reverse=True)
    ]
    return _cases(cases)


def float_precision_loss(subject: Subject) -> Test | None:
    if not subject.has(*_NUMBERS):
        return None
    cases = []
    for a, b in _BOTH_WAYS:
        exact, held = f"try_cast({a} AS DOUBLE)", f"try_cast({b} AS DOUBLE)"
        says = f"{b.title()} holds {a}''s number as it comes out of a"
        if Kind.FLOAT in (subject.old.kind, subject.new.kind):
            single = f"try_cast({exact} AS FLOAT)"
            narrowed = f"{exact} <> {held} AND ({held} = {single}::DOUBLE OR {b} = {single}::VARCHAR)"
            cases.append((narrowed, f"{says} 32-bit float."))
        whole = f"try_cast({held} AS HUGEINT)::VARCHAR"
        cases.append((f"{exact} = {held} AND {b} IN ({held}::VARCHAR, {whole})", f"{says} 64-bit float."))
    # An id or a sum of money that has passed through a float is another number.
    return _cases(cases, severity="harmful" if subject.has(Kind.INT, Kind.DECIMAL) else "harmless")


def rounding(subject: Subject) -> Test | None:
    """Of prices that all rose by a cent, a tenth end in 0 and look rounded; hence `among`."""
    if not subject.has(Kind.DECIMAL, Kind.FLOAT):
        return None
    cases = []
    for a, b in _BOTH_WAYS:
        fine, coarse = (f"try_cast({side} AS DECIMAL(38, 18))" for side in (a, b))
        places = f"length(rtrim(split_part({coarse}::VARCHAR, '.', 2), '0'))"
        step = f"('1e-' || {places})::DECIMAL(38, 18)"
        gap = f"abs({fine} - {coarse})"
        near = f"{gap} > 0 AND ({gap} <= {step} - {gap} OR abs({coarse}) < abs({fine}) AND {gap} < {step})"
        holds = f"CASE WHEN abs(try_cast(old AS DOUBLE) - try_cast(new AS DOUBLE)) < 1 THEN {near} END"
        cases.append((holds, f"{b.title()} holds {a}''s number rounded or cut to fewer decimal places."))
    return _cases(cases, among="abs(try_cast(old AS DOUBLE) - try_cast(new AS DOUBLE)) < 1")


def case_or_whitespace(subject: Subject) -> Test | None:
    if not subject.has(Kind.TEXT):
        return None
    old, new = (f"trim(regexp_replace(lower({side}), '[\\s\\pZ]+', ' ', 'g'))" for side in ("old", "new"))
    return Test(f"old <> new AND {old} = {new}", lambda _: "The texts are the same but for case or whitespace.")


def truncated_text(subject: Subject) -> Test | None:
    """An edit can leave a prefix too. So the prefix must fill its column, or many texts must end at one length.

    A longer text in new is as likely an edit even then, unless old's fills its column.
    """
    if not subject.has(Kind.TEXT, Kind.BINARY):
        return None
    unit, per_unit = ("bytes", 2) if subject.old.kind is Kind.BINARY else ("characters", 1)
    holds = "new <> '' AND starts_with(old, new)"
    if subject.old.length:
        holds = _any(holds, f"length(old) = {subject.old.length * per_unit} AND starts_with(new, old)")

    def says(details: list[str]) -> str:
        cuts = [detail.split() for detail in details]
        lengths = {(a, b): [length for side, length in cuts if side == a] for a, b in _BOTH_WAYS}
        sentence = "{} holds only the first {} {} of {}'s value."
        return _says_cases([sentence.format(a.title(), _either(n), unit, b) for (a, b), n in lengths.items() if n])

    shorter = "CASE WHEN length(old) < length(new) THEN 'old ' ELSE 'new ' END"
    detail = f"{shorter} || (least(length(old), length(new)) // {per_unit})"
    at_limit = f"any_value({detail}) IN ('old {subject.old.length}', 'new {subject.new.length}')"
    common = f"count(DISTINCT old) >= {_FEWEST_CUTS} AND 2 * count(*) > sum(count(*)) OVER ()"
    return Test(f"old <> new AND {holds}", says, detail, _any(at_limit, common))


KINDS: list[tuple[str, Callable[[Subject], Test | None]]] = [
    (NOT_REFRESHED_YET, row_not_refreshed),
    ("toast_placeholder", toast_placeholder),
    ("zero_date", zero_date),
    ("empty_vs_null", empty_vs_null),
    ("null_became_default", null_became_default),
    ("became_null", became_null),
    ("precision_loss", time_precision_loss),
    ("backfill_timestamp", backfill_timestamp),
    ("time_shift", zone_shift),
    (NOT_REFRESHED_YET, time_not_refreshed),
    ("time_shift", constant_shift),
    ("integer_wrap", integer_wrap),
    ("precision_loss", float_precision_loss),
    ("rounding", rounding),
    ("case_or_whitespace", case_or_whitespace),
    ("truncated_text", truncated_text),
]


def quoted(text: str) -> str:
    """As a literal of DuckDB's, in which a backslash is plain."""
    return "'" + text.replace("'", "''") + "'"


def _any(*conditions: str) -> str:
    return "(" + " OR ".join(f"({condition})" for condition in conditions) + ")"


def _cases(cases: list[tuple[str, str]], among: str | None = None, severity: Severity = "harmful") -> Test:
    """Conditions, each with its sentence."""
    detail = "CASE " + " ".join(f"WHEN {holds} THEN '{says}'" for holds, says in cases) + " END"
    return Test(_any(*(holds for holds, _ in cases)), _says_cases, detail, among=among, severity=severity)


def _says_cases(sentences: list[str]) -> str:
    return " In other rows: ".join(sentences[:2])


def _in_calendar() -> str:
    return " AND ".join(f"{side}_us BETWEEN {versions.MIN_US} AND {versions.MAX_US}" for side in ("old", "new"))


def _coarsened(fine: str, coarse: str, unit_us: int) -> str:
    """`coarse` is `fine`, cut or rounded to the unit."""
    return f"({coarse} % {unit_us} = 0 AND {moments.same(fine, coarse, unit_us)})"


def _not_only_newest(subject: Subject) -> str:
    """A few rows, all updated an hour ago, are late and not shifted."""
    if subject.newest_us is None:
        return "true"
    return f"(min(old_us) <= {subject.newest_us} OR count(*) >= {subject.paired})"


def _says_shift(offsets: list[str]) -> str:
    shifts = [f"{_exactly(abs(int(offset)))} {'later' if int(offset) > 0 else 'earlier'}" for offset in offsets]
    zone = int(offsets[0]) % _ZONE_STEP == 0 and abs(int(offsets[0])) < _DAY
    return f"New is exactly {_either(shifts)} than old{', as when a time zone is misread' if zone else ''}."


def _exactly(micros: int) -> str:
    amounts = {
        "day": f"{micros // _DAY:,}",
        "hour": str(micros % _DAY // (60 * _MINUTE)),
        "minute": str(micros // _MINUTE % 60),
        "second": f"{micros // SECOND % 60}.{micros % SECOND:06}".rstrip("0").rstrip("."),
    }
    return " ".join(f"{n} {unit}{'' if n == '1' else 's'}" for unit, n in amounts.items() if n != "0")


def _either(details: list[str]) -> str:
    return " or ".join(details[:3]) + (" (among others)" if len(details) > 3 else "")


def _show(micros: int) -> str:
    return versions.iso(micros)[:19].replace("T", " ")
