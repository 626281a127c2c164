import pytest

from egodata_assets.defs.instance import open_instance


@pytest.fixture
def instance():
    with open_instance() as opened:
        yield opened
