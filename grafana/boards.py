"""The three dashboards: every table, one table, and the daemon itself."""

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import dashboard as models

from grafana.panels import (
    ANY_IS_BAD,
    ANY_IS_DOUBT,
    DATASOURCE,
    PERCENT,
    ZERO_IS_BAD,
    Column,
    chart,
    figure,
    link,
    listing,
)

_TAG = "cdc-reconciler"
_WORKERS = 'job=~"$job", instance=~"$instance"'
_PIPELINES = f'{_WORKERS}, pipeline=~"$pipeline"'
_ONE_TABLE = f'{_WORKERS}, pipeline="$pipeline", table="$table"'
_SAME_TABLE = "on (pipeline, table)"


class _Series:
    """PromQL for the series that one selector picks."""

    def __init__(self, selector: str) -> None:
        self._selector = selector

    def __call__(self, name: str, matcher: str = "") -> str:
        return f"cdc_reconciler_{name}{{{self._selector}{matcher and ', '}{matcher}}}"

    def gauge(self, name: str, by: str = "") -> str:
        """`max`, as two workers may both export a table while it changes hands."""
        return f"max by (pipeline, table{by and ', '}{by}) ({self(name)})"

    def rate(self, name: str, by: str) -> str:
        return f"sum by ({by}) (rate({self(name)}[$__rate_interval]))"

    def age(self, name: str) -> str:
        return f"(time() - {self.gauge(name)})"

    def doubt(self) -> str:
        """1 for a table whose counts may not be the whole truth."""
        judging, error, silent = map(self.gauge, ("judging", "table_error", "table_silent"))
        unsettled = self("table_verdict", 'verdict=~"unverified|confirming"')
        reasons = f"{error} + {silent} + {self.gauge('coverage_gap')} + max by (pipeline, table) ({unsettled})"
        return f"clamp_max(1 - {judging} + {reasons}, 1)"

    def known(self, count: str) -> str:
        """A finding always shows. A zero shows only for a table that is `ok`, or that has findings of another kind."""
        unsure = self("table_verdict", 'verdict!~"ok|diverged"')
        return f"({count} unless ({count} == 0 and {_SAME_TABLE} {unsure} == 1))"

    def findings(self) -> str:
        return self.known(f"sum by (pipeline, table) ({self.gauge('divergent_keys', 'state')})")

    def percent(self) -> str:
        return self.known(self.gauge("diff_percent"))


def _choice(name: str, of: str, multi: bool = True) -> dashboard.QueryVariable:
    variable = (
        dashboard.QueryVariable(name)
        .label(name.capitalize())
        .datasource(DATASOURCE)
        .query(f"label_values({of}, {name})")
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(models.VariableSort.ALPHABETICAL_ASC)
    )
    everything = models.VariableOption(selected=True, text="All", value="$__all")
    return variable.multi(True).include_all(True).all_value(".+").current(everything) if multi else variable


def _board(name: str, title: str, since: str) -> dashboard.Dashboard:
    siblings = link("Dashboards", "").type(models.DashboardLinkType.DASHBOARDS).tags([_TAG])
    return (
        dashboard.Dashboard(f"CDC reconciler / {title}")
        .uid(f"{_TAG}-{name}")
        .tags([_TAG])
        .time(f"now-{since}", "now")
        .refresh("5m")
        .readonly()
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .link(siblings)
        .with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
        .with_variable(_choice("job", "cdc_reconciler_build_info"))
        .with_variable(_choice("instance", 'cdc_reconciler_build_info{job=~"$job"}'))
    )


def _with(board: dashboard.Dashboard, *panels) -> dashboard.Dashboard:
    for number, panel in enumerate(panels, 1):
        board.with_panel(panel.id(number))
    return board


def _tables(title: str, description: str, new: int, height: int):
    of = _Series(_PIPELINES)
    columns = [
        Column("Diff", of.percent(), "percent", PERCENT),
        Column("Findings", of.findings(), steps=ANY_IS_BAD),
        Column("Worst in range", f"max_over_time({of.percent()}[$__range:$__interval])", "percent", PERCENT),
        Column("Oldest finding", of.age("oldest_divergence_timestamp_seconds"), "s", absent="-"),
        Column("Fully checked", f"(1 - {of.doubt()})", "bool_yes_no", ZERO_IS_BAD),
        Column("Keys", of.gauge("tracked_keys")),
        Column("Unverified", of.gauge("unverified_keys")),
        Column("Muted", of.gauge("muted_keys")),
        Column("Since last sweep", of.age("sweep_success_timestamp_seconds"), "s", absent="no sweep"),
    ]
    chosen = f"and {_SAME_TABLE} {of.gauge('table_new')} == {new}"
    row = "&".join(f"var-{name}=${{__data.fields.{name}:percentencode}}" for name in ("pipeline", "table"))
    drill_down = {"title": "Open", "url": f"/d/{_TAG}-table?{row}&${{datasource:queryparam}}&${{__url_time_range}}"}
    panel = listing(title, description, [c._replace(query=f"{c.query} {chosen}") for c in columns], height)
    return panel.override_by_name("table", [models.DynamicConfigValue("links", [drill_down])])


def fleet() -> dashboard.Dashboard:
    of = _Series(_PIPELINES)
    oldest = of.age("oldest_divergence_timestamp_seconds")
    causes = of.known(of.gauge("divergent_keys_by_cause", "cause"))
    established = f"and {_SAME_TABLE} {of.gauge('table_new')} == 0"
    return _with(
        _board("fleet", "All tables", "7d").with_variable(_choice("pipeline", _Series(_WORKERS)("pipeline_errors"))),
        figure("Findings", "Keys that are wrong in the warehouse.", f"sum({of.findings()})", steps=ANY_IS_BAD),
        figure("Diverged tables", "Tables with a finding.", f"sum({of.findings()} > bool 0)", steps=ANY_IS_BAD),
        figure(
            "Not fully checked",
            "In error, silent, not judged, in doubt or with a gap.",
            f"sum({of.doubt()})",
            steps=ANY_IS_DOUBT,
        ),
        figure("Oldest finding", "How long the oldest has lasted.", f"max({oldest})", "s", absent="-"),
        figure("Muted", "Findings that someone has accepted for a time.", f"sum({of.gauge('muted_keys')})"),
        figure("Tables", "All that are watched.", f"count({of.gauge('judging')})"),
        _tables("Tables, worst first", "Click a name for its states, causes and keys.", new=0, height=12),
        _tables("New tables", "Found within new_for, and perhaps still loading.", new=1, height=6),
        chart(
            "Diff percent",
            "The ten worst at each moment, without new tables.",
            {"{{pipeline}}.{{table}}": f"topk(10, {of.percent()} {established})"},
            "percent",
            span=24,
        ),
        chart("Findings by pipeline", "New tables included.", {"{{pipeline}}": f"sum by (pipeline) ({of.findings()})"}),
        chart("Findings by cause", "Which hop lost them.", {"{{cause}}": f"sum by (cause) ({causes})"}),
        chart(
            "Tables by verdict",
            "Only ok is an all-clear.",
            {"{{verdict}}": f"sum by (verdict) ({of.gauge('table_verdict', 'verdict')})"},
        ),
        chart(
            "Tables with a gap",
            "Loss in these could go unseen. `reconciler status` says how to close each gap.",
            {"{{kind}}": f"sum by (kind) ({of.gauge('coverage_gap', 'kind')})"},
        ),
    )


def one_table() -> dashboard.Dashboard:
    of = _Series(_ONE_TABLE)
    stuck = "${page:raw}/?table=${pipeline:percentencode}.${table:percentencode}"
    buckets = of.rate("settle_latency_seconds_bucket", "le")
    return _with(
        _board("table", "One table", "24h")
        .with_variable(_choice("pipeline", _Series(_WORKERS)("judging"), multi=False))
        .with_variable(_choice("table", _Series(f'{_WORKERS}, pipeline="$pipeline"')("judging"), multi=False))
        .with_variable(dashboard.TextBoxVariable("page").label("On-call page").default_value("http://127.0.0.1:8642"))
        .link(link("Stuck keys", stuck).target_blank(True)),
        figure("Diff", "Findings as a share of the table's keys.", of.percent(), "percent", PERCENT),
        figure("Findings", "Click for the keys.", of.findings(), steps=ANY_IS_BAD).data_links([link("Keys", stuck)]),
        figure(
            "Fully checked",
            "Judged, with no error, silence, doubt or gap.",
            f"1 - {of.doubt()}",
            "bool_yes_no",
            ZERO_IS_BAD,
        ),
        figure("Keys", "Keys that the table is known to have.", of.gauge("tracked_keys")),
        figure("Since last change", "Long may mean a dead connector.", of.age("last_change_timestamp_seconds"), "s"),
        figure(
            "Since last sweep", "Of the whole table.", of.age("sweep_success_timestamp_seconds"), "s", absent="no sweep"
        ),
        chart("Findings by state", "What is wrong.", {"{{state}}": of.known(of.gauge("divergent_keys", "state"))}),
        chart(
            "Findings by cause",
            "Which hop lost them.",
            {"{{cause}}": of.known(of.gauge("divergent_keys_by_cause", "cause"))},
        ),
        chart("Verdict", "Only ok is an all-clear.", {"{{verdict}}": of.gauge("table_verdict", "verdict")}, "none"),
        chart("Gaps", "1 while loss could go unseen.", {"{{kind}}": of.gauge("coverage_gap", "kind")}, "none"),
        chart(
            "Other unsettled keys",
            "Not counted as findings.",
            {
                name.replace("_", " "): of.gauge(f"{name}_keys")
                for name in ("in_flight", "unverified", "suspect", "muted")
            },
            span=8,
        ),
        chart(
            "Settle latency",
            "From a change until it is known to be loaded. Keep grace well above it.",
            {f"p{rank}": f"histogram_quantile({rank / 100}, {buckets})" for rank in (50, 90, 99)},
            "s",
            span=8,
        ),
        chart(
            "Events",
            "Ties are changes that only their version settled, where a loss could hide.",
            {"{{stream}}": of.rate("events_total", "stream"), "ties": of.rate("ties_total", "table")},
            "cps",
            span=8,
        ),
        chart(
            "Rows", "At the last sweep.", {side: of.gauge(f"{side}_rows") for side in ("source", "warehouse")}, span=8
        ),
        chart("Sweep duration", "Of the last sweep.", {"duration": of.gauge("sweep_duration_seconds")}, "s", span=8),
        chart("Sweep progress", "Of the latest sweep.", {"read": of.gauge("sweep_progress")}, "percentunit"),
        chart("Sweep time left", "An estimate, while it reads.", {"left": of.gauge("sweep_remaining_seconds")}, "s"),
        chart(
            "Failures",
            "The daemon's log has each error.",
            {f"{name}s": f"60 * {of.rate(f'{name}_failures_total', 'table')}" for name in ("sweep", "lookup")},
            "cpm",
            span=8,
        ),
    )


def health() -> dashboard.Dashboard:
    of = _Series(_WORKERS)
    # Other jobs have these series too.
    ours = f"and on (job, instance) {of('build_info')}"
    up = f"up{{{_WORKERS}}} and on (job, instance) last_over_time({of('build_info')}[1d])"
    cpu = f"rate(process_cpu_seconds_total{{{_WORKERS}}}[$__rate_interval]) {ours}"
    lag = f"max by (pipeline) ({of('consumer_lag_seconds')})"
    connections = f"min by (pipeline, connection) ({of('connection_up')})"
    failures = {
        f"{{{{pipeline}}}} {n}s": f"60 * {of.rate(f'{n}_failures_total', 'pipeline')}" for n in ("sweep", "lookup")
    }
    return _with(
        _board("health", "The daemon", "6h"),
        figure("Workers up", "Those that answer a scrape.", f"sum({up})", steps=ZERO_IS_BAD),
        figure("Healthy", "Every main loop is turning.", f"min({of('healthy')})", "bool_yes_no", ZERO_IS_BAD),
        figure("Ready", "Every ledger is open.", f"min({of('ready')})", "bool_yes_no", ZERO_IS_BAD),
        figure("Connections down", "Kafka and databases.", f"sum(1 - {connections})", steps=ANY_IS_BAD),
        figure("Tables in error", "`reconciler status` says why.", f"sum({of.gauge('table_error')})", steps=ANY_IS_BAD),
        figure("Not judging", "Tables catching up or cut off.", f"sum(1 - {of.gauge('judging')})", steps=ANY_IS_DOUBT),
        chart("Lag", "How far the verdicts are behind the clock.", {"{{pipeline}}": lag}, "s", span=8),
        chart(
            "Unread records",
            "In the change and acknowledgement topics.",
            {"{{pipeline}} {{instance}}": of("consumer_lag_records")},
            span=8,
        ),
        chart("Connections", "1 while it answers.", {"{{pipeline}} {{connection}}": connections}, "none", span=8),
        chart(
            "Events", "Read.", {"{{pipeline}} {{stream}}": of.rate("events_total", "pipeline, stream")}, "cps", span=8
        ),
        chart(
            "Rejected events",
            "Skipped. The log gives the topic, partition and offset.",
            {"{{pipeline}} {{reason}}": of.rate("rejected_events_total", "pipeline, reason")},
            "cps",
            span=8,
        ),
        chart("Failures", "The daemon's log has each error.", failures, "cpm", span=8),
        chart(
            "Keys looked up",
            "Flat at max_keys_per_minute means that overdue keys are waiting.",
            {"{{pipeline}}": f"60 * {of.rate('lookup_keys_total', 'pipeline')}"},
            "cpm",
        ),
        chart(
            "Sweeps under way",
            "Tables whose sweep is asked for, running or confirming.",
            {"{{pipeline}}": f"sum by (pipeline) ({of.gauge('sweeping')})"},
        ),
        chart(
            "CPU",
            "Without sweeps. One worker's stream can use about one core.",
            {"{{instance}}": cpu},
            "percentunit",
            8,
        ),
        chart(
            "Memory",
            "Resident, without sweeps.",
            {"{{instance}}": f"process_resident_memory_bytes{{{_WORKERS}}} {ours}"},
            "bytes",
            span=8,
        ),
        chart("Ledger", "Its size on disk.", {"{{instance}}": of("ledger_size_bytes")}, "bytes", span=8),
        chart(
            "Clock skew",
            "How far other machines' timestamps are ahead of the daemon's clock.",
            {"{{pipeline}} {{clock}}": f"max by (pipeline, clock) ({of('clock_skew_seconds')})"},
            "s",
            span=24,
        ).min(None),
    )


def render() -> dict[str, str]:
    """The JSON, by file name."""
    boards = {"fleet": fleet(), "table": one_table(), "health": health()}
    encoder = JSONEncoder(sort_keys=True, indent=2)
    return {f"{name}.json": encoder.encode(board.build()) + "\n" for name, board in boards.items()}
