"""Logs in to Amazon MSK with an IAM identity: SASL OAUTHBEARER, whose token is a signed URL."""

import logging
import os
import re
import time
from collections.abc import Mapping

from reconciler.core.errors import ConfigError, UnavailableError

log = logging.getLogger("reconciler.kafka")

MECHANISM = "AWS_MSK_IAM"
REGION_SETTING = "aws.region"
_MECHANISM_SETTINGS = ("sasl.mechanism", "sasl.mechanisms")
_REGION_IN_HOST = re.compile(r"\.kafka(?:-serverless)?\.([a-z0-9-]+)\.amazonaws\.com")
_RETRY_S = 10


def uses_iam(settings: Mapping[str, object]) -> bool:
    return any(settings.get(name) == MECHANISM for name in _MECHANISM_SETTINGS)


def without_iam(settings: Mapping[str, object]) -> dict[str, object]:
    """The settings that librdkafka knows."""
    own = (REGION_SETTING, *_MECHANISM_SETTINGS)
    return {name: value for name, value in settings.items() if name not in own} | {"sasl.mechanism": "OAUTHBEARER"}


class Tokens:
    """Signed with the credentials that the AWS SDK finds: in the environment, a profile, or the machine's role."""

    def __init__(self, settings: Mapping[str, object]) -> None:
        """Raises ConfigError."""
        try:
            from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
        except ImportError:
            raise ConfigError(
                f'kafka: {MECHANISM} needs AWS\'s signer; in a clone of cdc-reconciler, run: pip install ".[msk]"'
            ) from None
        self._sign = MSKAuthTokenProvider.generate_auth_token
        in_host = _REGION_IN_HOST.search(str(settings.get("bootstrap.servers", "")))
        self.region = str(settings.get(REGION_SETTING) or (in_host[1] if in_host else os.environ.get("AWS_REGION", "")))
        if not self.region:
            raise ConfigError(f"kafka: {MECHANISM} needs the cluster's region; set {REGION_SETTING}")
        if not str(settings.get("security.protocol", "")).lower().startswith("sasl"):
            raise ConfigError(f"kafka: {MECHANISM} needs security.protocol: SASL_SSL")

    def new(self) -> tuple[str, float]:
        """A token, and when it expires in seconds since the epoch. Raises UnavailableError."""
        try:
            token, expires_ms = self._sign(self.region)
        except Exception as error:  # The signer passes on whatever the SDK raises, or trips over finding nothing.
            cause = "the AWS SDK found none" if isinstance(error, AttributeError) else f"{error!s:.200}"
            fix = "set AWS_PROFILE, or give the daemon a role"
            raise UnavailableError(f"kafka: there are no AWS credentials to log in with ({cause}); {fix}") from None
        return token, expires_ms / 1000

    def new_or_refused(self, options: str | None = None) -> tuple[str, float]:
        """An error here would end the daemon. So the broker gets a token that it refuses, and the client retries."""
        try:
            return self.new()
        except UnavailableError as error:
            log.warning("%s", error)
            return "none", time.time() + _RETRY_S
