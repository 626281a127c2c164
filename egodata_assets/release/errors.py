"""The errors that stop a release from being built, approved or published."""

from collections.abc import Sequence

from egodata_assets.core.errors import EgodataError
from egodata_assets.core.records.release import CompatibleGroup, Excluded


class ReleaseBlockedError(EgodataError):
    """A reason why a release cannot go ahead.

    The message is a clause in lower case. The caller puts the release's name and the refused action before it.
    """


class EmptyReleaseError(EgodataError):
    """A build that no episode is left for."""

    def __init__(self, message: str, excluded: Sequence[Excluded] = ()) -> None:
        super().__init__(message)
        self.excluded = excluded


class MixedCapturesError(EgodataError):
    """A build whose captures cannot share an export, with the groups that can."""

    def __init__(self, message: str, groups: Sequence[CompatibleGroup] = ()) -> None:
        super().__init__(message)
        self.groups = groups
