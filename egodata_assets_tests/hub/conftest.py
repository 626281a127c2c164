import pytest

from egodata_assets_tests.hub.server import local_hub


@pytest.fixture
def hub():
    with local_hub() as served:
        yield served
