"""Whether a pipeline's topics exist, and whether their last records can be read."""

from reconciler.check.results import Checkup, ConnectionCheck, TableCheck
from reconciler.config import Config, Pipeline
from reconciler.core.errors import UnavailableError, UndecodableError
from reconciler.core.plan import Plan
from reconciler.plugins import open_format
from reconciler.stream.feeds import Target, Topic, topics_of
from reconciler.stream.kafka import last_records
from reconciler.stream.survey import Survey, TopicWatcher


def check_topics(
    name: str, config: Config, pipeline: Pipeline, tables: list[tuple[Plan, TableCheck]], checkup: Checkup
) -> None:
    """`pipeline` has the settings that Kafka Connect supplies."""
    events = open_format(pipeline.format, pipeline.debezium, pipeline.schema_registry)
    tailed = [(plan, table) for plan, table in tables if plan.topic and plan.key]
    topics = topics_of([Target(plan, events) for plan, _ in tailed], lambda name: None)
    others = {
        "acks.topic": pipeline.acks.topic if pipeline.acks else None,
        "heartbeat.interval.ms": events.heartbeat_topic(pipeline.changes or "") if pipeline.max_silence else None,
    }
    watcher = TopicWatcher(config.kafka, pipeline.sink_group)
    watcher.topics = frozenset(filter(None, (*topics, *others.values()))) or frozenset({name})
    watcher.try_survey()
    survey, kafka = watcher.latest, ConnectionCheck(f"{name} kafka", config.kafka.get("bootstrap.servers", ""))
    checkup.connections.append(kafka)
    if survey is None:
        kafka.error, kafka.fix = (
            watcher.error,
            "check bootstrap.servers, security.protocol and the SASL or TLS settings",
        )
        return
    if survey.refused:
        reason, kafka.fix = first = next(iter(survey.refused.values()))
        alike = (topic for topic, refusal in survey.refused.items() if refusal == first)
        kafka.error = f"{', '.join(alike)} cannot be read: {reason}"
    elif not survey.ids.keys() & topics.keys() and any(table.estimated_rows for _, table in tailed):
        kafka.error = f"no table's topic exists, such as {next(iter(topics))}"
        kafka.fix = "start the connector, or make changes match its topic.prefix"
    absent = ((setting, topic) for setting, topic in others.items() if topic and topic not in survey.ids)
    checkup.notes += [f"{name}: the topic {topic} does not exist yet; check {setting}." for setting, topic in absent]
    checkup.notes += [f"{name}: {survey.sink_error}."] if survey.sink_error else []
    for plan, table in tailed:
        if survey.ids.keys().isdisjoint(plan.topics):
            table.blind_spots.append(f"its topic {plan.topic} does not exist yet")
    _try_decoding(config, survey, topics, {plan.id: table for plan, table in tailed})


def _try_decoding(config: Config, survey: Survey, topics: dict[str, Topic], checks: dict[str, TableCheck]) -> None:
    lasts = {
        topic: (n, end - 1) for (topic, n), (first, end) in survey.spans.items() if topic in topics and end > first
    }
    for topic, message in last_records(config.kafka, lasts).items():
        changes, feeds = topics[topic].decode([message])
        try:
            list(changes)
        except (UndecodableError, UnavailableError) as error:
            fix = "check format and schema_registry, and paste the connector's config under debezium"
            for target in [feeds[0].target] if feeds and feeds[0] else topics[topic].targets:
                table = checks[target.id]
                table.error = table.error or f"the last event of {topic} cannot be read ({error}); {fix}"
