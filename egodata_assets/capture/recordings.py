"""The hashes that identify the same footage under any name, in any capture."""

from egodata_assets.core.records.custody import Revision
from egodata_assets.sources.readers import reader_for


def hashes_of(revision: Revision) -> set[str]:
    """Return a revision's identity and the hashes of its videos, or nothing if its files are empty.

    A dataset's episode shares files with other episodes, so it has only its identity.
    """
    if not any(checksum.size_bytes for name, checksum in revision.files.items() if name not in revision.manifests):
        return set()
    files = {} if revision.part and revision.part.name else revision.files
    filmed = (checksum for name, checksum in files.items() if (reader := reader_for(name)) and reader.frames)
    return {revision.identity, *(checksum.sha256 for checksum in filmed if checksum.size_bytes)}
