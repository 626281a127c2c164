import pytest

from egodata_assets.core.lake import open_lake
from egodata_assets_tests.harness import Platform
from egodata_assets_tests.release import planted


@pytest.fixture(scope="session")
def every_format(tmp_path_factory):
    """The platform and the release. Change only a copy of it."""
    home = tmp_path_factory.mktemp("formats")
    with open_lake(str(home / "lake")) as lake:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("EGODATA_HOME", str(home))
            release = planted.release(platform := Platform(lake, home), home)
        yield platform, release
