from urllib.parse import urlparse

import pytest

from benchmarks.chaos import network


@pytest.fixture
def wire(bucket, s3_environment, monkeypatch):
    """A proxy between egodata and the S3 server. The `bucket` fixture's own client goes past it."""
    with network.Network(urlparse(s3_environment["AWS_ENDPOINT_URL"]).port) as between:
        monkeypatch.setenv("AWS_ENDPOINT_URL", between.url)
        yield between
