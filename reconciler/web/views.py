"""The page's views: the tables, one table's keys, one key, and the question before an unmute."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import jinja2
from aiohttp import web

from reconciler.core.errors import ReconcilerError
from reconciler.core.keys import Parts
from reconciler.core.versions import iso
from reconciler.durations import now_us
from reconciler.history.trend import SPANS_US, TrendStore
from reconciler.logs import scrub
from reconciler.spelling import counted
from reconciler.status import answers, muting, stories, verdicts
from reconciler.status.incidents import incidents
from reconciler.status.messages import MAX_REASON_LENGTH, TableDetail
from reconciler.status.typed_keys import read_key
from reconciler.status.types import BadRequestError, NotFoundError, Service, StuckQuery
from reconciler.web.charts import Chart, chart
from reconciler.web.errors import status_of
from reconciler.web.links import FILTERS, key_link, link
from reconciler.web.parameters import Parameters, stuck_query

TABLES_PER_PAGE = 100

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("reconciler.web"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals |= {
    "link": link,
    "key_link": key_link,
    "counted": counted,
    "show_key": verdicts.show_key,
    "verdicts": verdicts,
    "stories": stories,
    "SPANS": list(SPANS_US),
    "MAX_REASON_LENGTH": MAX_REASON_LENGTH,
}


def failure(message: str, status: int) -> web.Response:
    return _render("failure.html", status, problem=message, troubles=[], done=None, now=iso(now_us()))


def _render(template: str, status: int, **values: Any) -> web.Response:
    body = _templates.get_template(template).render(**values).encode(errors="backslashreplace")
    return web.Response(body=body, status=status, content_type="text/html", charset="utf-8")


class Views:
    """For one request. Input that is refused brings the same view again, with the cause and with what was typed."""

    def __init__(
        self, service: Service, trends: TrendStore, given: Parameters, url: str, problem: ReconcilerError | None = None
    ) -> None:
        self._service, self._trends, self._given, self._url, self._problem = service, trends, given, url, problem
        self._now = now_us()
        self._troubles = verdicts.troubles(service.vitals())

    def show(self) -> web.Response:
        given, table = self._given, None
        if name := given.text("table"):
            try:
                table = answers.detail(self._service, name)
            except NotFoundError as error:
                self._problem = error
                return self._tables()
            with self._refusing():
                if (sought := given.text("find")) is not None:
                    return self._find(table, sought)
                if parts := given.key():
                    return self._key(table, parts)
            if given.text("view") == "unmute" and table.muted:
                muted = self._service.stuck(StuckQuery(table=table.table, state="muted")).keys
                return self._page("unmute.html", table=table, reasons=Counter(key.mute_reason for key in muted))
        if given.text("view") == "stuck" or any(map(given.text, FILTERS)):
            return self._stuck(table)
        return self._tables()

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except BadRequestError as error:
            self._problem = self._problem or error

    @contextmanager
    def _optional(self) -> Iterator[None]:
        """For a part that the page can do without."""
        try:
            yield
        except ReconcilerError as error:
            self._troubles.append(scrub(str(error)))

    def _page(self, template: str, **values: Any) -> web.Response:
        problem = scrub(str(self._problem)) if self._problem else None
        values |= {"now": iso(self._now), "url": self._url, "troubles": self._troubles, "done": self._done()}
        # A message starts with the name of the field that it is about.
        values |= {"problem": problem, "wrong": problem and problem.partition(":")[0], "typed": self._given.typed}
        return _render(template, status_of(self._problem) if self._problem else 200, **values)

    def _done(self) -> str | None:
        """What the form that led here has done."""
        for action in ("muted", "unmuted"):
            if (count := self._given.typed(action)).isdecimal() and len(count) < 20:
                return f"{action.title()} {counted(int(count), 'finding')}."
        return "A sweep of this table is queued. Reload for its verdicts." if self._given.typed("queued") else None

    def _charts(self, tables: Sequence[str]) -> dict[str, Chart]:
        with self._optional():
            span = self._given.choice("trend", SPANS_US) or self._trends.shortest_span(self._now)
            found = self._trends.samples(tables, span, self._now)
            return {table: chart(samples, span, self._now) for table, samples in found.items()}
        return {}

    def _tables(self) -> web.Response:
        statuses = verdicts.worst_first(self._service.tables())
        sought, number = self._given.typed("q").strip(), self._given.number("page", 1, 10**6)
        matching = [status for status in statuses if sought.casefold() in status.table.casefold()]
        shown = matching[(number - 1) * TABLES_PER_PAGE : number * TABLES_PER_PAGE]
        return self._page(
            "tables.html",
            names=sorted(status.table for status in statuses),
            tally=Counter(status.verdict for status in statuses),
            shown=shown,
            charts=self._charts([status.table for status in shown]),
            next=link(q=sought, page=number + 1) if len(matching) > number * TABLES_PER_PAGE else None,
            first=link(q=sought) if number > 1 else None,
        )

    def _stuck(self, table: TableDetail | None) -> web.Response:
        found, count = None, (0, True)
        with self._refusing():
            query = stuck_query(self._service, self._given)
            found = self._service.stuck(query)
            count = muting.count_listed(self._service, table, query) if table else count
        filters = {name: self._given.typed(name) for name in FILTERS} | {"view": "" if table else "stuck"}
        return self._page(
            "stuck.html",
            table=table,
            keys=found and found.keys,
            mutable=count,
            filters=filters,
            next=link(**filters, after=found.next) if found and found.next else None,
            first=link(**filters) if self._given.typed("after") else None,
            **(self._summary(table) if table else {}),
        )

    def _summary(self, table: TableDetail) -> dict[str, Any]:
        summary: dict[str, Any] = {"chart": self._charts([table.table]).get(table.table), "trend": "", "incidents": []}
        with self._optional():
            summary["incidents"] = incidents(self._service, table, self._url)
            summary["trend"] = self._trends.sentence(table, self._now) if summary["chart"] else ""
        return summary

    def _find(self, table: TableDetail, sought: str) -> web.Response:
        """A pasted key often brings spaces along, but a key may also end in one."""
        parts = read_key(sought, table.key_columns)
        if self._service.key(table.table, parts) is None:
            parts = read_key(sought.strip(), table.key_columns)
            answers.check_key(self._service, table, parts)
        return web.Response(status=303, headers={"Location": key_link(table.table, parts)})

    def _key(self, table: TableDetail, parts: Parts) -> web.Response:
        story, unread = answers.best_story(self._service, table, parts, self._given.flag("live"))
        return self._page("key.html", table=table, key=list(parts), story=story, unread=unread and scrub(unread))
