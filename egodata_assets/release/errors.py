"""The error that stops a release from being built, approved or published."""

from egodata_assets.core.errors import EgodataError


class ReleaseBlockedError(EgodataError):
    """A reason why a release cannot go ahead.

    The message is a clause in lower case. The caller puts the release's name and the refused action before it.
    """
