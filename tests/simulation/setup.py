"""What a seed decides before its run begins. Times are microseconds."""

from dataclasses import dataclass, replace

S = 1_000_000
BEGIN = 1000 * S
QUIET = BEGIN + 130 * S
"""Writes and faults end here, except for a dead loader."""
LAST_SWEEP = QUIET + 25 * S
REPAIR = LAST_SWEEP + 135 * S
END = REPAIR + 100 * S

GRACE, LOOKUP_EVERY = 30 * S, 5 * S
DISCOVER_EVERY = 15 * S
MAX_TICK, MAX_READ = 3 * S, 4 * S
MAX_SKEW = 2 * S
"""Of the connector's clock, and of the loader's, against ours, unless the seed has CLOCK_FAULTS."""
MAX_DATING_ERROR = 5 * S
"""How far off a record's date may be while the daemon follows its topic, however wrong its timestamp."""

QUIRKS = ("hot", "tied", "backward", "null", "deletes", "truncates")
NUISANCES = ("replay", "repeated_acks", "reordered_acks", "lost_acks", "late_acks", "crashes", "retention")
OUTAGES = ("daemon", "changes", "acks", "budget", "warehouse", "source")
LOSSES = ("dropped", "rejected", "slow", "dead")
SILENT_LOSSES = ("lied", "uncaptured", "vanished", "ghost", "doubled", "corrupted")
"""Only a sweep can see these, so they are planted only where there is one."""
CONNECTOR_FAULTS = ("stopped", "misrouted")
"""From some moment on, the connector sends nothing, or sends its events where only the loader finds them."""
KEY_FAULTS = ("unfindable", "misspelt")
"""No look-up finds a key that scans see; or events spell each key in a way that neither database does."""
CLOCK_FAULTS = ("skewed", "stepping", "wild")
BAD_WEATHER = ("brokers_down", "open_transaction")
"""The brokers do not answer in an outage of `acks`; an open transaction makes that of `changes`."""


@dataclass
class Setup:
    stream: bool
    acks: str | None
    lookups: bool
    sweeps: bool
    columns: bool
    sink_group: bool
    confirm: int
    lag: int
    ordered: bool
    source_unit: int
    unit: int
    rounds: bool
    keys: int
    partitions: int
    shards: int
    capture_delay: int
    load_delay: int
    features: set[str]
    outages: list[tuple[int, int, str]]
    """Each from, until, and what is out of reach."""
    connector_fails_at: int = END
    members: int = 1
    """Source tables, which share the partitions evenly. Rows move among them."""
    servers: int = 1

    @property
    def healthy(self):
        """Every row is loaded in time, and whatever the daemon must go by says so in time."""
        if not self.features.isdisjoint(LOSSES + SILENT_LOSSES + CONNECTOR_FAULTS):
            return False
        always_looks = self.lookups and not any(what == "warehouse" for _, _, what in self.outages)
        return self.features.isdisjoint(("lost_acks", "late_acks")) or (always_looks and self.acks == "plain")

    @property
    def has_wrong_clocks(self):
        return not self.features.isdisjoint(CLOCK_FAULTS)

    @property
    def dating_error(self):
        return MAX_DATING_ERROR if self.has_wrong_clocks else MAX_SKEW

    def is_out(self, what, at):
        return any(name == what and start <= at < stop for start, stop, name in self.outages)


def draw(random, weather):
    """Clock faults and bad weather come from their own source, so a seed's workload is the same with and without."""

    def chance(p):
        return random.random() < p

    stream = chance(0.88)
    sweeps = not stream or chance(0.55)
    acks = random.choice(("plain", "plain", "offset", "watermark", None)) if stream else None
    lookups = stream and (chance(0.65) or not (acks or (sweeps and chance(0.3))))
    source_unit, unit = random.choice(((1, 1), (1, 1), (S, S), (1, 1000), (1, S)))
    features = {name for name in QUIRKS if chance(0.45)} | {name for name in NUISANCES if chance(0.25)}
    if chance(0.55):
        features.update(random.sample(LOSSES + SILENT_LOSSES if sweeps else LOSSES, random.choice((1, 1, 2, 3))))
    if acks == "watermark" and not sweeps and not features.isdisjoint(("dropped", "rejected")):
        # A watermark passes over a dropped row, which makes it a silent loss.
        features = features - {"dropped", "rejected"} | {"dead"}
    if not acks:
        features -= {"lost_acks", "late_acks"}
    if not stream:
        features -= {"replay", "retention"}
    kinds = [what for what in OUTAGES if chance(0.12) or (what == "daemon" and "retention" in features)]
    outages = []
    for what in kinds:
        start = BEGIN if chance(0.15) else random.randrange(BEGIN, QUIET - 20 * S)
        outages.append((start, min(start + random.randrange(10 * S, 70 * S), QUIET), what))
    if weather.random() < 0.5:
        features.update(weather.sample(CLOCK_FAULTS, weather.choice((1, 1, 2, 3))))
    features |= {name for name in BAD_WEATHER if weather.random() < 0.3}
    return Setup(
        stream=stream,
        acks=acks,
        lookups=lookups,
        sweeps=sweeps,
        columns=sweeps and chance(0.4),
        sink_group=stream and chance(0.5),
        confirm=random.choice((20 * S, GRACE)),
        lag=random.choice((0, 0, 3 * S, 10 * S)) if sweeps else 0,
        ordered=chance(0.6),
        source_unit=source_unit,
        unit=unit,
        rounds=chance(0.5),
        keys=random.randint(2, 6),
        partitions=random.randint(1, 3),
        shards=random.choice((1, 1, 1, 2, 3)),
        capture_delay=random.choice((S // 10, S, 6 * S)),
        load_delay=random.choice((S // 2, 4 * S, 12 * S)),
        features=features,
        outages=sorted(outages),
    )


def with_connector_fault(setup, random):
    """A second story for a healthy seed that reads its source. With no events, a state that comes back is not seen."""
    features = setup.features - {*QUIRKS, "retention"} | {"hot", random.choice(CONNECTOR_FAULTS)}
    return replace(setup, features=features, connector_fails_at=random.randrange(BEGIN - 10 * S, BEGIN + 70 * S))


def with_key_fault(setup, random):
    """Another story for a seed that sweeps, in which a lost row must not pass for a deleted one."""
    fault = random.choice(KEY_FAULTS) if setup.lookups else "unfindable"
    features = setup.features - {"truncates", "retention"} | {fault, "dropped"}
    return replace(setup, features=features, acks=None if setup.lookups else setup.acks)


def with_members(setup, random):
    """Another story, of partitions or shards. A truncate of one member is left to the tests of the rules."""
    members, features = random.randint(2, 3), setup.features - {"truncates"}
    # Only a pipeline that has a source can list several.
    servers = random.choice((1, members)) if setup.sweeps and setup.lookups else 1
    return replace(setup, members=members, servers=servers, partitions=setup.partitions * members, features=features)


def with_backlog(setup, random):
    """Another story, where clocks matter most: acknowledgements decide alone, and the daemon is away for long."""
    start = random.choice((BEGIN, random.randrange(BEGIN, QUIET - 70 * S), random.randrange(BEGIN, QUIET - 70 * S)))
    away = (start, start + random.randrange(30 * S, 70 * S), "daemon")
    outages = sorted([away, *(outage for outage in setup.outages if outage[2] != "daemon")])
    features = setup.features | {"skewed", random.choice(CLOCK_FAULTS)}
    return replace(setup, lookups=False, features=features, outages=outages)
