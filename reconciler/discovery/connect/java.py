"""Java's regular expressions, as connectors' settings hold them.

The `regex` library reads most of what Python's own `re` lacks: `(?<name>)`, `\\p{Alpha}`, `[a-z&&[^x]]` and flags in
the middle of a pattern. The rest is rewritten here.
"""

from functools import lru_cache

import regex

from reconciler.core.errors import ConfigError

_MATCH_TIMEOUT_S = 1.0
_SPELLED_OTHERWISE = regex.compile(
    r"\\Q(?P<quoted>.*?)(?:\\E|\Z)|\\k<(?P<group>\w+)>|\\x\{(?P<code>[0-9a-fA-F]+)\}|\\p\{\w+\}|\\.|~~", regex.DOTALL
)
_RESPELLED = {
    r"\z": r"\Z",
    r"\H": r"[^\h]",
    # The library's own do not ignore case when asked to.
    r"\p{Lower}": "[a-z]",
    r"\p{Upper}": "[A-Z]",
    # Inside a class, the library takes it for an operator.
    "~~": r"~\~",
}
_IN_REPLACEMENT = regex.compile(r"\\(?P<literal>.)|\$\{(?P<name>\w+)\}|\$(?P<digits>[0-9]+)|[\\$]", regex.DOTALL)
_LIST_ITEM = regex.compile(r"(?:\\.|[^,\\])+", regex.DOTALL)


def matches(pattern: str, text: str, ignore_case: bool = False) -> bool:
    """`Matcher.matches`: the whole text must match. Raises ConfigError."""
    try:
        return _compiled(pattern, ignore_case).fullmatch(text, timeout=_MATCH_TIMEOUT_S) is not None
    except TimeoutError:
        raise ConfigError(f"the regular expression {pattern!r} takes over a second to match {text}") from None


def listed(patterns: str, text: str) -> bool:
    """Whether one of Debezium's comma-separated patterns matches. These ignore case, and `\\,` is a comma."""
    return any(matches(pattern, text, ignore_case=True) for pattern in _split(patterns))


def reroute(pattern: str, replacement: str, text: str) -> str | None:
    """What the routers do: `replaceFirst` if the whole text matches, and None otherwise. Raises ConfigError."""
    if not matches(pattern, text):
        return None
    return _compiled(pattern, False).sub(lambda match: _expand(replacement, match), text, count=1)


@lru_cache(maxsize=256)
def _split(patterns: str) -> tuple[str, ...]:
    return tuple(item.strip().replace("\\,", ",") for item in _LIST_ITEM.findall(patterns))


@lru_cache(maxsize=16_384)
def _compiled(pattern: str, ignore_case: bool) -> "regex.Pattern[str]":
    flags = regex.VERSION1 | regex.ASCII | (regex.IGNORECASE if ignore_case else 0)
    try:
        return regex.compile(_SPELLED_OTHERWISE.sub(_respell, pattern), flags)
    except (regex.error, ValueError, RecursionError) as error:
        raise ConfigError(f"the regular expression {pattern!r} cannot be read ({error})") from None


def _respell(match: "regex.Match[str]") -> str:
    if match["quoted"] is not None:
        return regex.escape(match["quoted"])
    if match["group"]:
        return f"(?P={match['group']})"
    if match["code"]:
        return regex.escape(chr(int(match["code"], 16)))
    return _RESPELLED.get(match[0], match[0])


def _expand(replacement: str, found: "regex.Match[str]") -> str:
    def fill(token: "regex.Match[str]") -> str:
        if token["literal"]:
            return token["literal"]
        if token["name"] in found.re.groupindex:
            return found[token["name"]] or ""
        # A number takes as many digits as name a group: with one group, `$10` is the group and then a zero.
        digits = token["digits"] or ""
        for end in range(len(digits), 0, -1):
            if int(digits[:end]) <= found.re.groups:
                return (found[int(digits[:end])] or "") + digits[end:]
        raise ConfigError(f"the replacement {replacement!r} has {token[0]}, which names no group")

    return _IN_REPLACEMENT.sub(fill, replacement)
