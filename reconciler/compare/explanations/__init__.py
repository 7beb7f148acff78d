"""Why values differ. A kind of explanation counts a row only if its test holds on that very row."""

from reconciler.compare.explanations.kinds import HIDDEN, LATE_OR_STOPPED, NOT_REFRESHED_YET, Severity, Subject
from reconciler.compare.explanations.proof import UNEXPLAINED, Explained, classify, explain_stale, tally

__all__ = [
    "HIDDEN",
    "LATE_OR_STOPPED",
    "NOT_REFRESHED_YET",
    "UNEXPLAINED",
    "Explained",
    "Severity",
    "Subject",
    "classify",
    "explain_stale",
    "tally",
]
