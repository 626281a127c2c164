"""The properties that Croissant 1.1 requires of every dataset."""

import json

import mlcroissant
import pytest
from pydantic import ValidationError

from egodata_assets.core.programs import Program
from egodata_assets.release.delivery import croissant
from egodata_assets.release.proofs.croissant import croissant_properties
from egodata_assets.release.proofs.loader_checks import ValidationContext


@pytest.fixture
def described(every_format, tmp_path):
    """Describes the release under a program with these keys. Gives what mlcroissant reads, and the proof's check."""
    platform, release = every_format

    def describe(changes=(), **keys):
        program = Program(name="game", **keys)
        contents = release.result.model_copy(update={"spec": program.model_dump(mode="json")})
        properties = croissant.description(contents, program) | dict(changes)
        (tmp_path / croissant.FILE).write_text(json.dumps({key: value for key, value in properties.items() if value}))
        (check,) = croissant_properties.judge(ValidationContext(platform.lake, contents, tmp_path, tmp_path), (), "")
        return None if changes else mlcroissant.Dataset(tmp_path / croissant.FILE).metadata, check

    return describe


def name_of(node):
    return node.name["en"] if isinstance(node.name, dict) else node.name


def test_what_the_program_states_is_what_mlcroissant_reads(described, every_format):
    metadata, check = described(license="apache-2.0", creator=["Acme", "Lab"], url="https://example.org/data")
    assert (metadata.url, metadata.license) == (
        "https://example.org/data",
        ["https://spdx.org/licenses/Apache-2.0.html"],
    )
    assert sorted(map(name_of, metadata.creators)) == ["Acme", "Lab"]
    assert metadata.date_published == metadata.date_created
    assert (check.disposition, "states no" in check.message) == ("accept", False)


def test_nothing_is_invented_for_a_program_that_states_nothing(described, every_format):
    metadata, check = described()
    assert metadata.url == f"urn:sha256:{every_format[1].result.plan.digest}"
    assert [name_of(each) for each in (*metadata.creators, *metadata.license)] == ["Not stated"] * 2
    assert (check.disposition, "states no license, creator, url" in check.message) == ("accept", True)


@pytest.mark.parametrize("stated", ["Proprietary", "LicenseRef-Acme", "MIT OR Apache-2.0"])
def test_a_licence_that_spdx_does_not_list_gets_no_address(described, stated):
    assert list(map(name_of, described(license=stated)[0].license)) == [stated]


@pytest.mark.parametrize("value", [None, "some words"])
@pytest.mark.parametrize("name", ["license", "url", "creator", "datePublished"])
def test_the_proof_fails_without_a_required_property(described, name, value):
    _, check = described({name: value})
    assert (check.disposition, check.message) == ("reject", f"croissant.json lacks a valid {name}.")


def test_a_url_must_be_a_whole_address():
    with pytest.raises(ValidationError, match="not a URL"):
        Program(name="game", url="example.org")
