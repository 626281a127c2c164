import pytest

from egodata_assets.core.lake import open_lake
from egodata_assets_tests.batches import planted
from egodata_assets_tests.conftest import MODEL_VARIABLES
from egodata_assets_tests.harness import Platform


def _built(tmp_path_factory, build):
    folder = tmp_path_factory.mktemp("batches")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EGODATA_HOME", str(folder / "home"))
        for name in ("EGODATA_LAKE", *MODEL_VARIABLES):
            patch.delenv(name, raising=False)
        with open_lake() as lake:
            platform = Platform(lake, folder / "home")
            return platform.folder(build(platform, folder))


@pytest.fixture(scope="session")
def game(tmp_path_factory):
    return _built(tmp_path_factory, planted.game)


@pytest.fixture(scope="session")
def human(tmp_path_factory):
    return _built(tmp_path_factory, planted.human)


@pytest.fixture(scope="session")
def extended(game, tmp_path_factory):
    return planted.extended(game, tmp_path_factory.mktemp("batches") / "release")
