import pytest


@pytest.fixture(autouse=True, scope="package")
def _cloud_clients_stay_on_loopback():
    """The connectors get static credentials too. This also covers the clients that fill the tables."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("SNOWFLAKE_DISABLE_PLATFORM_DETECTION", "true")
        yield
