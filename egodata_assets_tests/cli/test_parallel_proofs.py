"""The proofs of a small release share one process's imports, and load no library that they do not use."""

import subprocess
import sys

import pytest

from egodata_assets.core.records.release import Findings
from egodata_assets.release import proofs
from egodata_assets_tests import factories as make

UNUSED = {"torch._dynamo", "transformers.utils", "torchvision.models.resnet", "altair.vegalite", "sqlalchemy.util"}


@pytest.mark.slow
@pytest.mark.parametrize("cores", ["1", "2"])
def test_the_proofs_pass_without_what_their_libraries_import_and_do_not_use(platform, monkeypatch, tmp_path, cores):
    platform.ingest(make.video(tmp_path / "take.mp4"), task="Wave")
    release, names = platform.export(), ("expectations", "croissant", "format-lerobot")
    places = [platform.lake.store.url(), release.location, platform.folder(release), tmp_path]
    for name, value in {"EGODATA_CORES": cores, "HF_HOME": str(tmp_path)}.items():
        monkeypatch.setenv(name, value)

    command = [sys.executable, "-X", "importtime", "-m", proofs.__name__, *places, *names]
    done = subprocess.run(command, capture_output=True, text=True, check=True)

    imported = [line.rpartition("|")[2].strip() for line in done.stderr.splitlines()]
    assert imported.count("polars") == imported.count("pandas.core.frame") == imported.count("torch.nn") == 1
    assert sorted(UNUSED.intersection(imported)) == []
    for name in names:
        assert Findings.model_validate_json((tmp_path / name / proofs.FINDINGS).read_bytes()).passed
