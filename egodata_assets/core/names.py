"""The short names by which people refer to captures and episodes."""

import re

from egodata_assets.core.records.base import slug

_HASH = re.compile(r"-[0-9a-f]{8}$")
_FILE_SUFFIX = re.compile(r"\.(?:mp4|mov|mkv|parquet|h5|hdf5|mcap|bag|vrs)$", re.IGNORECASE)


def short_names(capture: str) -> list[str]:
    """Return an id without its 8 hex digits, and each ending of that or of the id which begins with a word."""
    forms = dict.fromkeys((capture, _HASH.sub("", capture)))
    endings = (form[match.end() :] for form in forms for match in re.finditer(r"^|-(?=[^\W\d_])", form))
    return [ending for ending in endings if ending != capture and not _HASH.fullmatch(f"-{ending}")]


def is_short_name(written: str, capture: str, episode: str | None = None) -> bool:
    """Return whether a typed name may stand for a capture, or for one episode of it.

    `episode_000003`, `episode 3`, `3` and `8829ffb4` all may for `bottles-episode-000003-8829ffb4`.
    """
    name = episode.partition(".")[2] if episode and not episode.startswith(f"{capture}.") else None
    name = episode.removeprefix(f"{capture}.") if episode and name is None else name
    if name and written.endswith(f".{name}") and is_short_name(written.removesuffix(f".{name}"), capture):
        return True
    if written == capture or (
        len(written) >= 6 and (hashed := _HASH.search(capture)) and hashed[0][1:].startswith(written)
    ):
        return True
    if not re.search("[A-Za-z0-9]", written):
        return False
    typed = _words(slug(_FILE_SUFFIX.sub("", written)))
    return any(_words(form)[-len(typed) :] == typed for form in (capture, _HASH.sub("", capture)))


def _words(name: str) -> list[str]:
    return [word.lstrip("0") or "0" for word in re.split(r"[-_.]+", name.casefold())]
