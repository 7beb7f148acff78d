"""The commands that advice prints, in a form that can be pasted into a shell."""

import shlex

DEFAULT_URL = "http://127.0.0.1:8642"


def command(name: str, table: str, *options: str, url: str = DEFAULT_URL) -> str:
    """`url` is the daemon that the reader is asking now."""
    options += ("--url", url) if url != DEFAULT_URL else ()
    # A table's name could start with a dash.
    words = (*options, "--", table) if table.startswith("-") else (table, *options)
    return shlex.join(["reconciler", name, *words])
