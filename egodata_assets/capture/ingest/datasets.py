"""Says which source dataset a capture is an episode of, and reads the licence that the dataset states."""

import json
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from egodata_assets.capture.ingest.licenses import strictest
from egodata_assets.core import documents
from egodata_assets.core.errors import BadDataError
from egodata_assets.core.hub.address import PREFIX
from egodata_assets.core.records.custody import DatasetPart

if TYPE_CHECKING:
    from egodata_assets.sources.readers.base import Reader

DATASET, LICENSE, COMMIT = "dataset", "dataset_license", "dataset_commit"  # manifest keys
_HUB_SNAPSHOT = re.compile(r"/datasets--([^/]+?)--([^/]+)/snapshots/[^/]+$")
_LICENSE_FILE = re.compile(r"(data(set)?[-_])?(licen[cs]e|copying)([-_.]data(set)?)?(\.(txt|md|rst))?", re.IGNORECASE)
_MAX_LENGTH = 200
_CARD_ENTRY = re.compile(r"^licen[cs]e(?:s|_name)?[ \t]*:.*(?:\n[ \t-].*)*", re.MULTILINE)
_CREATIVE_COMMONS = re.compile(r"attribution((?:-noncommercial)?(?:-sharealike|-noderiv(?:ative)?s)?) (\d\.\d)")
_LIMITS = {  # as the text of a licence file words them
    "non-commercial": r"\bby[- ]nc\b|(?<!commercial or )(?<!commercial and )\bnon[- ]?commercial\b"
    r"|\b(no|not for|not be used for( any)?) commercial\b|\b(research|academic) (use |purposes? )?only\b",
    "no-derivatives": r"\bby([- ]nc)?[- ]nd\b|\bno-?deriv",
}
_TERMS = {"-noncommercial": "-NC", "-sharealike": "-SA", "-noderiv": "-ND"}
_TITLES = {
    "Apache-2.0": r"apache license,? version 2\.0",
    "MIT": r"\bmit license\b",
    "CC0-1.0": r"cc0 1\.0",
    "BSD-3-Clause": r"bsd 3-clause",
    "BSD-2-Clause": r"bsd 2-clause",
    "MPL-2.0": r"mozilla public license,? version 2\.0",
}


def dataset_reader(part: DatasetPart | None, files: Collection[str]) -> "Reader | None":
    """Return the reader of an upload that is an episode of a robot dataset, or None for any other recording."""
    from egodata_assets.sources.readers import mps_folder, reader_for, readers, ros

    used = [r for r in readers() if r.name == part.reader] if part else filter(None, map(reader_for, files))
    return next((r for r in used if r.list_parts and r not in (mps_folder.READER, *ros.READERS)), None)


def location_of(source: str, part: DatasetPart | None, files: Collection[str]) -> str | None:
    """Return the address of an upload's dataset, or None. An episode with a file of its own goes by its folder."""
    if not dataset_reader(part, files):
        return None
    if part and part.name:
        return source.removesuffix(f"#{part.name}").rstrip("/!")
    return source.rstrip("/").rpartition("/")[0].rstrip("!") or "/"


def default_name(location: str, depth: int = 1) -> str:
    """Name a dataset after its folder or file, with the folders above it up to `depth` names in all."""
    if depth == 1 and (snapshot := _HUB_SNAPSHOT.search(location)):
        return f"{snapshot[1]}/{snapshot[2]}"
    if depth == 1 and location.startswith(PREFIX):
        return location.removeprefix(PREFIX)
    *above, last = PurePosixPath(location).parts
    if re.fullmatch(r"\d+\.\d+\.\d+", last) and above[1:]:  # TFDS keeps a dataset in NAME/VERSION
        last = above.pop()
    last = re.sub(r"(?i)(?<=.)(\.(zarr|zip|hdf5|h5))+$", "", last)
    return "/".join([*above[1:], last][-depth:]).strip() or "dataset"


def default_keys(location: str | None) -> dict[str, str]:
    """Return the `dataset` key of a capture whose manifest states none."""
    return {DATASET: default_name(location)} if location else {}


def stated_license(names: Collection[str], text_of: Callable[[str], str]) -> str | None:
    """Return the licence in a dataset's card, RLDS metadata or licence file, or None if it states none."""
    top = sorted(name for name in names if "/" not in name)
    stated = [
        *(_in_card(text_of(name)) for name in top if name.lower() == "readme.md"),
        *(_in_rlds(text_of(name)) for name in top if name == "dataset_info.json"),
        *(_in_file(name, text_of(name)) for name in top if _LICENSE_FILE.fullmatch(name)),
    ]
    return strictest([" ".join(text.split())[:_MAX_LENGTH] for text in stated if text and text.strip()])


def _in_card(text: str) -> str | None:
    """Read a Hugging Face card's front matter, in which `other` points to `license_name`."""
    if not (front := re.match(r"\ufeff?\s*---\s*\n(.*?)\n---", text, re.DOTALL)):
        return None
    names, own_names = list[str](), list[str]()
    for entry in _CARD_ENTRY.findall(front[1]):  # each by itself, so that a fault in another key hides no licence
        with suppress(BadDataError):
            for key, stated in documents.parse("README.md", entry.encode()).values.items():
                texts = (name for name in (stated if isinstance(stated, list) else [stated]) if isinstance(name, str))
                (own_names if key.endswith("_name") else names).extend(texts)
    names = [own_names[0] if name == "other" and own_names else name for name in names]
    return strictest([text for text in (", ".join(name for name in names if name != "unknown"), *own_names) if text])


def _in_rlds(text: str) -> str | None:
    with suppress(ValueError, KeyError, TypeError):
        stated = json.loads(text)["redistributionInfo"]["license"]
        return stated if isinstance(stated, str) else None
    return None


def _in_file(name: str, text: str) -> str | None:
    """Name a licence by its title, or else by the limits that its text has words for."""
    if identifier := re.search(r"SPDX-License-Identifier:(.+)", text):
        return identifier[1]
    title = (words := " ".join(text.lower().split()))[:_MAX_LENGTH]
    if commons := _CREATIVE_COMMONS.search(title):
        return "CC-BY" + "".join(code for term, code in _TERMS.items() if term in commons[1]) + f"-{commons[2]}"
    limits = [limit for limit, pattern in _LIMITS.items() if re.search(pattern, words)]
    if limits and "general public license" not in title:  # whose text speaks of noncommercial copies, and limits none
        return f"{' and '.join(limits)} terms in the dataset's {name} file"
    known = next((code for code, pattern in _TITLES.items() if re.search(pattern, title)), None)
    return known or (f"see the dataset's {name} file" if title else None)
