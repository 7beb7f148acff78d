"""A Service that tells what a test has put in it: states and texts that a real pipeline is slow to produce."""

import contextlib
import http.client
import json
from collections import Counter
from dataclasses import dataclass

from reconciler.config import parse_config
from reconciler.core.catalogue import Column, Kind, Table
from reconciler.core.plan import Plan, Side
from reconciler.core.versions import iso
from reconciler.durations import now_us
from reconciler.status.types import BadRequestError, KeyStory, PipelineVitals, StuckKey, StuckPage, TableStatus, Vitals
from reconciler.status.verdicts import FINDING_STATES
from reconciler.web.server import serve

SINCE = "2026-03-01T10:00:00.250000Z"
ODD_TEXT = "<b>[red]:smile: \"a\", 'b' \\ & é\n\x1b[2J\u202e"
ID = Column("id", Kind.INT, bits=64)
NAME = Column("name", Kind.TEXT)


class Scripted:
    def __init__(self):
        self.plans, self.stories, self.overrides = {}, [], {}
        self.queries, self.rechecked = [], []
        self.own = Vitals(healthy=True, ready=True, pipelines={"shop": PipelineVitals(up={"kafka": True})})

    def add(self, table, key=(ID,), scheme="mysql", schema="db", **status):
        side = Side(Table(schema, table, key), key)
        topic = f"cdc.{schema}.{table}"
        plan = Plan(pipeline="shop", table=table, key=key, topic=topic, source=side, source_scheme=scheme)
        self.plans[plan.name], self.overrides[plan.name] = plan, status

    def find(self, table, *parts, state="missing", cause="not_loaded", **more):
        story = KeyStory(table=f"shop.{table}", key=list(parts), state=state, cause=cause, **{"since": SINCE} | more)
        self.stories.append(story)

    def tables(self):
        return [self._status(name) for name in sorted(self.plans)]

    def _status(self, name):
        states = ["muted" if s.muted_until else s.state for s in self.stories if s.table == name]
        counts = {state: states.count(state) for state in (*FINDING_STATES, "muted")}
        findings = sum(counts[state] for state in FINDING_STATES)
        causes = Counter(s.cause for s in self.stories if s.table == name and s.cause and not s.muted_until)
        usual = {"by_cause": dict(causes), "oldest_divergence_at": SINCE if findings else None}
        usual |= {"judging": True, "tracked_keys": 10_000, "diff_count": findings, "diff_percent": findings / 100}
        return TableStatus(table=name, **counts | usual | self.overrides[name])

    def vitals(self):
        return self.own

    def plan(self, table):
        return self.plans[table]

    def stuck(self, query):
        self.queries.append(query)
        wanted = [query.state] if query.state else FINDING_STATES
        found = [
            (place, s)
            for place, s in enumerate(self.stories)
            if query.table in (None, s.table)
            and query.cause in (None, s.cause)
            and ("muted" if s.muted_until else s.state) in wanted
            and place >= int(query.after or 0)
        ]
        keys = [StuckKey(**{n: getattr(s, n) for n in StuckKey.__struct_fields__}) for _, s in found[: query.limit]]
        return StuckPage(keys, str(found[query.limit][0]) if len(found) > query.limit else None)

    def key(self, table, parts):
        return next((s for s in self.stories if (s.table, s.key) == (table, list(parts))), None)

    def live(self, table, parts):
        raise BadRequestError(f"live: needs a source and a warehouse for {table}; set both")

    def mute(self, table, keys, for_us, reason):
        chosen = [s for s in self.stories if s.table == table and (keys is None or s.key in keys)]
        for story in chosen:
            story.muted_until, story.mute_reason = (iso(now_us() + for_us), reason) if for_us else (None, None)
        return len(chosen)

    def forget(self, pipeline):
        self.own.leftover_pipelines = [name for name in self.own.leftover_pipelines if name != pipeline]

    def recheck(self, table):
        self.rechecked.append(table)


def shop():
    service = Scripted()
    service.add("orders")
    service.add("items", (ID, NAME))
    service.add(ODD_TEXT, (NAME,), error=ODD_TEXT, judging=False)
    for number in ("7", "8", "9"):
        service.find("orders", number)
    service.find("orders", "10", state="extra", cause="not_captured")
    service.find("items", "1", "a, b")
    service.find("items", "2", None, state="stale")
    service.find(ODD_TEXT, ODD_TEXT, error=ODD_TEXT)
    return service


def config(**settings):
    pipelines = {"shop": {"changes": "cdc.db.{table}", "tables": {"orders": {"key": "id"}}}}
    return parse_config({"pipelines": pipelines, "listen": "127.0.0.1:0"} | settings)


@dataclass
class Answer:
    status: int
    headers: dict
    text: str

    @property
    def json(self):
        return json.loads(self.text)


@dataclass
class Served:
    port: int
    service: object = None

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def ask(self, path, body=None, **headers):
        """A GET, or a POST if there is a body."""
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        content = json.dumps(body) if isinstance(body, dict) else body
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)) as connection:
            connection.request("GET" if body is None else "POST", path, content, headers)
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read().decode())


@contextlib.contextmanager
def served(service, routes=(), **settings):
    with serve(service, config(**settings), routes) as (_, port):
        yield Served(port, service)
