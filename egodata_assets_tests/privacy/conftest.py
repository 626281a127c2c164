import pytest

from egodata_assets.core.records.checks import Check
from egodata_assets.core.records.release import Findings
from egodata_assets.release import proofs


@pytest.fixture
def proven(platform):
    """Builds a version, and records that its proofs passed. They take seconds, and have tests of their own."""
    check = Check(name="loader_opens", family="loader", disposition="accept", message="", rule_version=1)

    def build(version, **options):
        release = platform.build(version=version, **options)
        for examination in (proofs.TABLES, proofs.LOADER):
            step = proofs._step(release, examination)
            platform.lake.derive(proofs._owner(release), step, Findings, lambda _: Findings(checks=(check,)))
        return release

    return build
