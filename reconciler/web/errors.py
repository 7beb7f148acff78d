"""The HTTP status that each error is answered with."""

from reconciler.core.errors import DatabaseError, ReconcilerError, UnavailableError
from reconciler.status.types import NotFoundError
from reconciler.web.access import ForbiddenError, UnauthorizedError

_STATUSES = {UnauthorizedError: 401, ForbiddenError: 403, NotFoundError: 404, UnavailableError: 503, DatabaseError: 503}


def status_of(error: ReconcilerError) -> int:
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 400)
