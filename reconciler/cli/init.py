"""`init`: prints a first config."""

import os
import re
import sys
from typing import Annotated

import typer

from reconciler import logs
from reconciler.core.address import Address
from reconciler.core.errors import ConfigError


def init(
    urls: Annotated[
        list[str],
        typer.Argument(
            metavar="URL",
            help="Kafka Connect's; or the source's and the warehouse's; or all three, in that order.",
            show_default=False,
        ),
    ],
    kafka: Annotated[str | None, typer.Option(metavar="HOST:PORT", help="Kafka's bootstrap.servers.")] = None,
    connector: Annotated[
        str | None, typer.Option(metavar="NAME", help="The source connector. By default, each gets a pipeline.")
    ] = None,
) -> None:
    """Print a commented config, from Kafka Connect or from two databases. It holds no password."""
    from reconciler.check.draft_text import config_text
    from reconciler.check.drafts import draft_from_databases, drafts_from_connect

    addresses = [_address(url, place) for place, url in enumerate(urls, 1)]
    connect = addresses.pop(0) if addresses[0].scheme in ("http", "https") else None
    if len(addresses) > 2 or (connect is None and (len(addresses) < 2 or connector)):
        raise ConfigError("give Kafka Connect's URL, or the source's and the warehouse's, or all three in that order")
    if connect:
        drafts = drafts_from_connect(connect, dict(zip(("source", "warehouse"), addresses, strict=False)), connector)
    else:
        drafts = [draft_from_databases(*addresses)]
    print(text := config_text(drafts, kafka), end="")
    if unset := [name for name in dict.fromkeys(re.findall(r"\$\{(\w+)\}", text)) if name not in os.environ]:
        print(f"The config takes passwords from the environment; set {', '.join(unset)}.", file=sys.stderr)
    if excluded := sum(len(draft.excluded) for draft in drafts):
        print(f"Tables that cannot be checked yet, and are excluded: {excluded}. The config says why.", file=sys.stderr)


def _address(url: str, place: int) -> Address:
    try:
        address = Address.parse(url)
    except ConfigError as error:
        raise ConfigError(f"argument {place} {error}, or http://connect:8083") from None
    logs.hide([address.password or ""])
    return address
