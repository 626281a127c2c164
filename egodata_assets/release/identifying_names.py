"""Ids and the names of streams are exported as they are, since a buyer's code goes by them. Some give a person away."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePosixPath

from egodata_assets.core.errors import counted
from egodata_assets.core.mentions import Mentions, is_ordinary, parts_of
from egodata_assets.core.records.base import slug
from egodata_assets.core.records.state import CaptureState
from egodata_assets.core.records.timeline import View
from egodata_assets.release.pseudonyms import mention_of

_WORD = re.compile("[a-z0-9]+")
_PERSON = re.compile("contributor|operator|participant|wearer|player|annotator|email")
_LEAST_LETTERS = 3  # `c-014` and `p1` are codes, which a buyer cannot look up


def why_it_names_a_person(state: CaptureState) -> str | None:
    people = [name for key, name in state.manifest.identifiers({}).items() if _PERSON.search(key)]
    people = [name for name in people if sum(map(str.isalpha, name)) >= _LEAST_LETTERS and not is_ordinary(name)]
    if not people or not state.layout:
        return None
    mentions = Mentions(part for name in people for part in (name, *parts_of(name)))
    if any(mentions.is_in(episode.id.removeprefix(state.public_id)) for episode in state.episodes):
        return "an episode's id spells out a person's name. Give it another with `egodata amend`."
    streams = [feature.stream for feature in state.layout.features.values()]
    if any(mentions.is_in(name.rpartition(".")[2]) for name in (*state.layout.keys, *streams)):
        return (
            "a camera's or a stream's name spells out a person's name. Name it otherwise under the manifest's "
            "`streams`, or the program's `export.cameras`."
        )
    return None


def notes_on_names(states: Sequence[CaptureState], views: Mapping[str, View], has_streams: bool) -> Iterator[str]:
    """What else of a capture they spell out, such as a place, which may be only a word."""
    found = Counter[str]()
    for state in states:
        view = views[state.id]
        features = [text for each in view.features.values() for text in (each.stream, *each.names, *each.commands)]
        frames = [name for camera in view.cameras.values() for name in camera.T_camera_from]
        text = "\n".join(
            [
                *(each.id for each in state.episodes),
                *features,
                *frames,
                *view.cameras,
                *view.tables,
                *(view.streams if has_streams else ()),
            ]
        )
        names = state.manifest.identifiers(state.device)
        stems = {stream.name: PurePosixPath(stream.file).stem for stream in state.streams}
        named_after = {
            stem for name, stem in stems.items() if name == slug(stem) != "head" and not state.manifest.streams
        }
        numbered = {stem for stem in stems.values() if sum(map(str.isdigit, stem)) > 3}
        given = [*names.items(), *(("file name", stem) for stem in named_after | numbered)]
        found.update({key for key, value in given if _is_in(text, value)})
    for key, count in sorted(found.items()):
        yield f"In {counted(count, 'capture')}, an id, a command or a stream's name spells out its {key}."


def _is_in(text: str, value: str) -> bool:
    """A pattern is slow to compile, so none is made for plain words that are plainly absent."""
    if text.isascii() and value.isascii() and not all(map(text.lower().__contains__, _WORD.findall(value.lower()))):
        return False
    return re.search(mention_of(value), text) is not None
