"""The commands that advice prints, in a form that can be pasted into a shell."""

import shlex

DEFAULT_URL = "http://127.0.0.1:8642"


def command(name: str, table: str, *options: str, url: str = DEFAULT_URL) -> str:
    """`url` is the daemon that the reader is asking now."""
    # A table's name could start with a dash.
    words = (*options, "--", table) if table.startswith("-") else (table, *options)
    return at_daemon(shlex.join(["reconciler", name, *words]), url)


def at_daemon(printed: str, url: str) -> str:
    """The same command, for a daemon that is not at the default address."""
    if url == DEFAULT_URL:
        return printed
    words = shlex.split(printed)
    end = words.index("--") if "--" in words else len(words)
    return shlex.join([*words[:end], "--url", url, *words[end:]])
