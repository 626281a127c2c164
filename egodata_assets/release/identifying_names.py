"""Finds ids and stream names that identify a person.

These are exported unchanged, since a buyer's code refers to them.
"""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from egodata_assets.core.mentions import Mentions, is_ordinary, parts_of
from egodata_assets.core.records.base import slug
from egodata_assets.core.records.state import CaptureState
from egodata_assets.core.records.timeline import View
from egodata_assets.release.pseudonyms import mention_pattern

_WORD = re.compile("[a-z0-9]+")
_PERSON = re.compile("contributor|operator|participant|wearer|player|annotator|email")
_USUAL_STREAMS = ("head", "imu")  # a file with such a name identifies nobody
_MIN_LETTERS = 3  # `c-014` and `p1` are codes, which a buyer cannot look up


def name_exclusion_reason(state: CaptureState) -> str | None:
    """Return the reason to exclude a capture whose episode ids or stream names contain a person's name, if any."""
    people = [name for key, name in state.manifest.identifiers({}).items() if _PERSON.search(key)]
    people = [name for name in people if sum(map(str.isalpha, name)) >= _MIN_LETTERS and not is_ordinary(name)]
    if not people or not state.layout:
        return None
    mentions = Mentions(part for name in people for part in (name, *parts_of(name)))
    if any(mentions.is_in(episode.id.removeprefix(state.public_id)) for episode in state.episodes):
        return "an episode's id contains a person's name. Change the id with `egodata amend`."
    streams = [feature.stream for feature in state.layout.features.values()]
    if any(mentions.is_in(name.rpartition(".")[2]) for name in (*state.layout.keys, *streams)):
        return (
            "a camera's or a stream's name contains a person's name. Rename it under the manifest's "
            "`streams`, or the program's `export.cameras`."
        )
    return None


class ExportedNames:
    """Finds which kinds of a capture's identifiers its exported names contain. A match may be a coincidence."""

    def __init__(self, state: CaptureState, view: View) -> None:
        stems = {stream.name: PurePosixPath(stream.file).stem for stream in state.streams}
        named_after = {
            stem
            for name, stem in stems.items()
            if name == slug(stem) not in _USUAL_STREAMS and not state.manifest.streams
        }
        numbered = {stem for stem in stems.values() if sum(map(str.isdigit, stem)) > 3}
        names = state.manifest.identifiers(state.device)
        self._view, self._identifiers = (
            view,
            [*names.items(), *(("file name", stem) for stem in named_after | numbered)],
        )

    def in_layout(self, *, has_streams: bool) -> tuple[str, ...]:
        """Return the kinds in the names of features, commands, frames, cameras and tables."""
        view = self._view
        features = [
            text for feature in view.features.values() for text in (feature.stream, *feature.names, *feature.commands)
        ]
        frames = [name for camera in view.cameras.values() for name in camera.T_camera_from]
        return self.in_ids([*features, *frames, *view.cameras, *view.tables, *(view.streams if has_streams else ())])

    def in_ids(self, names: Sequence[str]) -> tuple[str, ...]:
        """Return the kinds in these names."""
        text = "\n".join(names)
        return tuple(sorted({key for key, value in self._identifiers if _is_mentioned(text, value)}))


def _is_mentioned(text: str, value: str) -> bool:
    """Return whether the text mentions the value. Compiling a pattern is slow, so plain words are ruled out first."""
    if text.isascii() and value.isascii() and not all(map(text.lower().__contains__, _WORD.findall(value.lower()))):
        return False
    return re.search(mention_pattern(value), text) is not None
