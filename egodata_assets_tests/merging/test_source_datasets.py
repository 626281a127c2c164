"""A capture knows its source dataset, and the licence that the dataset states."""

import json
import shutil
import sys

import pytest

from egodata_assets import catalog
from egodata_assets.capture import ledger
from egodata_assets.capture.ingest import datasets
from egodata_assets.capture.ingest.amend import Overrides
from egodata_assets.cli.output import Output
from egodata_assets.operations.dataset_names import dataset_of
from egodata_assets.operations.ingest import Ingestion
from egodata_assets.pipeline import selection
from egodata_assets.reports.query import sql
from egodata_assets_tests.sources.lerobot_sets import CAMERA, Draft


def without_video(root, lengths):
    draft = Draft(lengths=lengths)
    draft.remove(CAMERA)
    return draft.write(root)


def names_at_ingest(lake, *sources):
    ingestion = Ingestion(lake, "tester", Output(sys.stdout, as_json=False))
    uploads = ingestion.find([str(source) for source in sources], Overrides())
    ingestion.copy(uploads)
    return list(dict.fromkeys(map(dataset_of, uploads)))


@pytest.mark.parametrize(
    ("location", "name"),
    [
        ("/data/pick cube", "pick cube"),
        ("s3://bucket/oxe/bridge/1.0.0", "bridge"),
        ("/data/can/low_dim.hdf5", "low_dim"),
        ("/data/cups.zarr.zip", "cups"),
        ("/cache/hub/datasets--lerobot--svla_so101/snapshots/f641", "lerobot/svla_so101"),
    ],
)
def test_a_dataset_is_named_after_its_folder_or_file(location, name):
    assert datasets.default_name(location) == name


def test_folders_of_one_name_become_two_datasets_and_a_moved_one_keeps_its_name(lake, tmp_path):
    first, second, third = (without_video(tmp_path / who / "test", (n,)) for n, who in enumerate("abc", 5))

    assert names_at_ingest(lake, first) == ["test"]
    assert names_at_ingest(lake, first, second, third) == ["test", "b/test", "c/test"]
    moved = [shutil.copytree(old, tmp_path / f"copy{n}/test") for n, old in enumerate((first, second))]
    assert names_at_ingest(lake, *moved) == ["test", "b/test"]


def test_sql_and_where_have_the_dataset_of_a_state_that_was_written_without_one(platform, tmp_path):
    (state,) = platform.ingest_all(without_video(tmp_path / "cubes", (6,)))
    platform.lake.append(ledger.states(state.id), state.model_copy(update={"dataset_location": None}))
    catalog.snapshot(platform.lake)

    assert sql("SELECT dataset FROM episodes")["dataset"].to_list() == ["cubes"]
    assert selection.select(platform.lake, None, {"dataset": "cubes"}) == [state.id]


@pytest.mark.parametrize(
    ("files", "stated"),
    [
        ({"README.md": "---\r\nlicense: apache-2.0\r\ntags: [a]\r\n---\r\n", "LICENSE": "MIT License"}, "apache-2.0"),
        ({"README.md": "---\nlicense: other\nlicense_name: acme-1\n---\n"}, "acme-1"),
        ({"README.md": "---\nlicense:\n- mit\n- cc-by-4.0\n---\n"}, "mit, cc-by-4.0"),
        ({"README.md": "---\n: [\n---\n", "LICENSE.txt": "  Apache License\n Version 2.0, January"}, "Apache-2.0"),
        ({"LICENSE": "Attribution-NonCommercial-ShareAlike 4.0 International"}, "CC-BY-NC-SA-4.0"),
        ({"LICENSE-DATA": "Attribution-NonCommercial-NoDerivs 3.0 Unported"}, "CC-BY-NC-ND-3.0"),
        ({"README.md": "---\ntags: [a]\nlicense: cc-by-nc-4.0\ntags: [b\n---\n"}, "cc-by-nc-4.0"),
        ({"README.md": "---\nlicense: cc\nlicense_name: cc-by-nc-4.0\n---\n"}, "cc, cc-by-nc-4.0"),
        (
            {"README.md": "---\nlicense: apache-2.0\n---\n", "LICENSE": "The data is under CC BY-NC-SA 4.0."},
            "apache-2.0, non-commercial terms in the dataset's LICENSE file",
        ),
        (
            {"LICENSE": "MIT License\nThe videos are for research only."},
            "non-commercial terms in the dataset's LICENSE file",
        ),
        ({"LICENSE": "Use it for any purpose, commercial or non-commercial."}, "see the dataset's LICENSE file"),
        ({"LICENSE": "All rights reserved."}, "see the dataset's LICENSE file"),
        ({"dataset_info.json": json.dumps({"redistributionInfo": {"license": "CC BY 4.0"}})}, "CC BY 4.0"),
        ({"README.md": "The code has license: mit", "code/LICENSE": "MIT License"}, None),
    ],
)
def test_a_licence_is_read_from_where_datasets_state_it(files, stated):
    assert datasets.stated_license(files, files.get) == stated
