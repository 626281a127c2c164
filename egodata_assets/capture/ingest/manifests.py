"""Parses and validates a capture's manifest files, with amendments applied."""

import re
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from pydantic import JsonValue, ValidationError

from egodata_assets.capture.ingest.consent import refusals_in, refused_in
from egodata_assets.core import documents
from egodata_assets.core.documents import Document
from egodata_assets.core.errors import BadDataError
from egodata_assets.core.records.base import is_name
from egodata_assets.core.records.custody import Amendment
from egodata_assets.core.records.manifest import Manifest, manifest_key, suggest_key
from egodata_assets.core.records.rights import Right

CAPTURE_MANIFESTS = ("capture.yaml", "capture.yml", "capture.json")


@dataclass(frozen=True)
class ResolvedManifest:
    """A validated manifest, with amendments applied and its faults listed."""

    manifest: Manifest  # invalid keys are dropped, so that processing can go on with the rest
    faults: tuple[str, ...]
    is_session: bool
    denied: frozenset[Right]  # rights that any amendment has refused


@dataclass(frozen=True)
class UploadedManifest:
    """The manifest files of one upload, parsed and not yet validated."""

    values: dict[str, Any]
    documents: list[Document]
    faults: tuple[str, ...]
    is_session: bool


def read_manifests(files: Mapping[str, bytes], amendments: Sequence[Amendment] = ()) -> ResolvedManifest:
    """Parse and validate the manifest files of one upload.

    For a capture with several uploads, use `overlay.Overlay`.
    """
    uploaded = parse_manifests(files)
    values = deepcopy(uploaded.values)
    for amendment in amendments:
        for key, value in amendment.values.items():
            assign(values, key, value)
    return validate(uploaded, values, amendments)


def parse_manifests(files: Mapping[str, bytes]) -> UploadedManifest:
    """Parse and merge an upload's manifest files. Parse errors are collected in `faults`."""
    sessions = [name for name in files if name.lower() not in CAPTURE_MANIFESTS]
    capture_files = [name for name in files if name not in sessions]
    faults = [
        f"{' and '.join(names)} both describe the capture. Keep one."
        for names in (sessions, capture_files)
        if len(names) > 1
    ]
    parsed, values = [], dict[str, Any]()
    for name in sessions[:1] + capture_files[:1]:
        try:
            document = documents.parse(name, files[name])
            parsed.append(_session_as_manifest(document) if name in sessions else _with_stored_keys(document))
            values = _merged(values, parsed[-1].values)
        except BadDataError as error:
            faults.append(str(error))
            values |= _salvaged_id(files[name])
    return UploadedManifest(values, parsed, tuple(faults), bool(sessions))


def validate(uploaded: UploadedManifest, values: dict[str, Any], amendments: Sequence[Amendment]) -> ResolvedManifest:
    """Validate `values`, which are the upload's values with the amendments already applied."""
    faults = list(uploaded.faults)
    manifest = _validated(values, uploaded.documents, faults)
    answers = [(right, allowed) for amendment in amendments for right, allowed in amendment.rights.items()]
    denied = frozenset(right for right, allowed in answers if not allowed)
    rights = (
        {*manifest.rights, *(right for right, _ in answers)}
        - refusals_in(amendments)
        - (refused_in(manifest.extra) - denied)
    )
    manifest = Manifest.model_validate({**dict(manifest), "rights": list(rights)})
    return ResolvedManifest(manifest, tuple(faults), uploaded.is_session, denied)


def assign(values: dict[str, Any], key: str, value: JsonValue) -> bool:
    """Set a dotted key such as `streams.head.sha256` or `episodes.0.end_s`, or remove it if `value` is None.

    Return False if the path does not exist, as for the fifth of three episodes.
    """
    *parents, last = key.split(".")
    node: Any = values
    for part in parents:
        if isinstance(node, list):
            node = node[int(part)] if part.isdecimal() and int(part) < len(node) else None
        elif isinstance(node, dict):
            if not isinstance(inner := node.get(part), dict | list):
                if value is None:
                    return True
                node[part] = {"path": inner} if inner and node is values.get("streams") else {}
            node = node[part]
    if not isinstance(node, dict):
        return False
    if parents in ([], ["extra"]) and last not in Manifest.model_fields:  # a custom key may be in either place
        for holder in (values, values.get("extra")):
            if isinstance(holder, dict):
                holder.pop(last, None)
    if value is None:
        node.pop(last, None)
    else:
        node[last] = deepcopy(value)
    return True


def _with_stored_keys(document: Document) -> Document:
    values: dict[str, Any] = {}
    lines = dict(document.lines)
    for written, value in document.values.items():
        key = manifest_key(written)
        if key in values:
            raise BadDataError(f"{document.place((written,))}: `{key}` is given twice. Keep one.")
        values[key] = value
        lines.setdefault((key,), document.lines.get((written,), 1))
    return Document(document.name, values, lines)


def _merged(below: dict[str, Any], above: Mapping[str, Any]) -> dict[str, Any]:
    both = {key for key in above if isinstance(below.get(key), dict) and isinstance(above[key], dict)}
    return below | {key: _merged(below[key], value) if key in both else deepcopy(value) for key, value in above.items()}


def _salvaged_id(data: bytes) -> dict[str, str]:
    """Return the id in a manifest that does not parse, so that the fixed one continues the same capture."""
    match = re.search(rb"""^(?:id|\s*"id")\s*:\s*["']?([^\s"',#]+)""", data, re.MULTILINE)
    name = match[1].decode(errors="replace") if match else ""
    return {"id": name} if is_name(name) else {}


def _validated(values: dict[str, Any], parsed: list[Document], faults: list[str]) -> Manifest:
    def place(path: documents.KeyPath) -> str:
        source = next((document for document in reversed(parsed) if path[0] in document.values), None)
        return source.place(path) if source else parsed[-1].name if parsed else "the amended manifest"

    custom = {key: values.pop(key) for key in list(values) if key not in Manifest.model_fields}
    for key in list(custom):
        if suggestion := suggest_key(key):
            faults.append(f"{place((key,))}: `{key}` is not a known key. The nearest is `{suggestion}`.")
            del custom[key]
    if custom and isinstance(values.setdefault("extra", {}), dict):
        values["extra"] |= custom
    try:
        return Manifest.model_validate(values)
    except ValidationError as error:
        faults += [f"{place(fault['loc'])}: {documents.explain(Manifest, fault)}" for fault in error.errors()]
        invalid = {fault["loc"][0] for fault in error.errors()}
        return Manifest.model_validate({key: value for key, value in values.items() if key not in invalid})


def _session_as_manifest(document: documents.Document) -> documents.Document:
    from egodata_assets.sources.readers import game_session

    return game_session.as_manifest(document)
