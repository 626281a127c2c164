"""Works out one capture's row of the facts, from its state, its decisions and the records that it pins."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic_core import to_json

from egodata_assets import catalog
from egodata_assets.capture import ledger, rights
from egodata_assets.capture.annotations.builder import ANNOTATIONS, annotations_of
from egodata_assets.capture.ingest.datasets import COMMIT, DATASET, LICENSE
from egodata_assets.core.errors import StorageError
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import canonical, now
from egodata_assets.core.records.lags import STATED_LAG
from egodata_assets.core.records.release import PinnedCapture
from egodata_assets.core.records.rights import Right
from egodata_assets.core.records.row_tables import row_of
from egodata_assets.core.records.state import CaptureState
from egodata_assets.core.records.timeline import ACTION, RETARGETING, STATE, View
from egodata_assets.curation.demonstration_loading import load_demonstrations
from egodata_assets.curation.merging.survey import NO_ROBOT
from egodata_assets.curation.odd_units import peaks_of
from egodata_assets.curation.rig_lags import RIG_KEYS
from egodata_assets.release.facts.episodes import episode_columns
from egodata_assets.release.facts.links import link_columns
from egodata_assets.release.facts.schema import OWN_ID, Traits
from egodata_assets.release.free_text import TextScrubber
from egodata_assets.release.identifying_names import ExportedNames, name_exclusion_reason
from egodata_assets.release.labels import CaptureLabels
from egodata_assets.release.pinning import pin_capture
from egodata_assets.release.pseudonyms import Pseudonyms

_CONTENT_FIELDS = {"identity", "values", "clips", "depths", "segmentations", "sound", "annotations"}


def row_of_capture(lake: Lake, location: str, pseudonyms: Pseudonyms) -> dict[str, Any]:
    """Return the row for the state at a key. It holds for any release that may take the capture."""
    state = lake.require(location, CaptureState)
    row = link_columns(state) | {"state": location}
    if state.video_lags:
        keys = {
            key: value for key, value in catalog.plain_keys(state).items() if key in ("program", STATED_LAG, *RIG_KEYS)
        }
        row["lags"] = to_json((keys, state.video_lags)).decode()
    if state.disposition.holds:
        checks = sorted({check.name for check in state.checks if check.holds})
        return row | {
            "held_as": state.disposition,
            "held_because": f"{state.disposition}: {state.reason}",
            "held_by": to_json(checks).decode(),
        }
    held, obstacles = rights.standing(lake, state.id, state.manifest, state.eligibility.retention_days)
    may_annotate, layout = Right.ANNOTATE in held.held, state.layout
    row |= {
        "until": now() if _awaits_another_capture(lake, state) else held.until,
        "has_missed_a_decision": _has_missed_a_decision(lake, state),
        "obstacles": json.dumps([(each.rights, each.text.replace(state.id, OWN_ID)) for each in obstacles]),
        "privacy_blocker": "; ".join(state.privacy.blockers) or None,
        "unredacted": json.dumps(state.privacy.unverified),
        "name_fault": name_exclusion_reason(state),
        "is_unmapped": bool(layout and not (layout.cameras or layout.features)),
        "may_annotate": may_annotate,
        "has_actions": bool(layout and ACTION in layout.features),
        "disputes": state.labelled.disputes,
        "left_out": [item.model_dump(include={"episode", "check", "reason"}) for item in state.left_out],
    }
    if not state.episodes:
        return row
    try:
        return row | _released_columns(lake, state.model_copy(update={"eligibility": held}), location, pseudonyms)
    except StorageError as error:  # which matters only to a plan that would take the capture
        return row | {"damage": str(error), "until": now()}


def _released_columns(lake: Lake, state: CaptureState, location: str, pseudonyms: Pseudonyms) -> dict[str, Any]:
    """Return the columns that come from the records which a release pins."""
    annotations, may_annotate = annotations_of(lake, state), Right.ANNOTATE in state.eligibility.held
    records = {name: key for name, key in state.records.items() if may_annotate or name != ANNOTATIONS}
    state = state.model_copy(update={"records": records})
    view = lake.pinned(state.records["view"], View)
    has_labels = bool(state.labelled.labels and ANNOTATIONS in records)
    shipped = annotations if has_labels else type(annotations)()
    scrubber = TextScrubber(lake, state, view if view.result.tables else None, shipped, pseudonyms)
    scrubbed_view = scrubber.scrub_commands(view.result)
    pinned = pin_capture(lake, state, location, scrubbed_view, pseudonyms)
    names = ExportedNames(state, scrubbed_view)
    labels = CaptureLabels(lake, shipped, view, scrubber, pinned)
    row = (
        episode_columns(state, labels, annotations, names)
        | _pinned_columns(state, pinned)
        | _source_columns(lake, state)
    )
    row["traits"] = _traits(state, scrubbed_view, names, pseudonyms).model_dump_json()
    row["layout"] = state.layout and state.layout.model_dump_json()
    lake.forget(view)  # or a worker's disk would fill with every capture's tables
    return row


def _has_missed_a_decision(lake: Lake, state: CaptureState) -> bool:
    """Return whether a decision is newer than the state. A backup may drop the empty marker file that says so."""
    marks = lake.last_number(ledger.privacy_decisions(state.id)) if state.privacy.clips else 0
    amendments, edits = (lake.last_number(log(state.id)) for log in (ledger.amendments, ledger.edits))
    return marks > state.privacy.decisions or amendments > state.amendments or edits > state.edits


def _awaits_another_capture(lake: Lake, state: CaptureState) -> bool:
    """Return whether it is a counterfactual of a capture that has yet to arrive, which would change no log of its."""
    other = state.manifest.provenance and state.manifest.provenance.counterfactual
    return bool(other and not ledger.owner_of(lake, other.of))


def _pinned_columns(state: CaptureState, pinned: PinnedCapture) -> dict[str, Any]:
    manifest, identifiers = state.manifest, state.manifest.identifiers(state.device)
    contents = (pinned.model_dump(include=_CONTENT_FIELDS), manifest.provenance, identifiers, manifest.session)
    return {
        **row_of(pinned),
        **{f"grant_{right}": grant.model_dump_json() for right, grant in pinned.grants.items()},
        **{
            f"terms_{right}": canonical((its.reference, its.expires)) for right, its in state.eligibility.grants.items()
        },
        "contents": canonical(contents)[1:-1],
        "identifiers": json.dumps(identifiers),
    }


def _source_columns(lake: Lake, state: CaptureState) -> dict[str, Any]:
    """A game's controls and retargeted motion have no unit of a source to compare."""
    if state.manifest.engine or RETARGETING in state.records:
        return {}
    name = catalog.plain_keys(state).get(DATASET) or state.manifest.device or "captures"
    columns: dict[str, Any] = {"source": name, "dataset_location": state.dataset_location}
    if state.dataset_location and state.layout and state.layout.features:
        demonstrations = load_demonstrations(lake, state, state.episodes)
        declared = state.layout.features.get(STATE)  # declared units are converted later
        columns["state_layout"] = repr((demonstrations[0].state_names, declared and declared.units))
        columns["peaks"] = [{"episode": each.id, "values": peaks_of(each, "state").tolist()} for each in demonstrations]
    return columns


def _traits(state: CaptureState, view: View, names: ExportedNames, pseudonyms: Pseudonyms) -> Traits:
    manifest = state.manifest
    return Traits(
        embodiment=state.embodiment,
        is_retargeted=RETARGETING in state.records,
        is_av1=state.is_av1,
        made_by=manifest.provenance and manifest.provenance.kind,
        architecture=(manifest.architecture or "") if manifest.engine else None,
        commands=tuple(sorted({command for feature in view.features.values() for command in feature.commands})),
        unexported_fields=view.unexported_fields,
        omitted=tuple(dict.fromkeys(_omitted_items(state, has_parquet=False))),
        omitted_beside_parquet=tuple(dict.fromkeys(_omitted_items(state, has_parquet=True))),
        lost={"state": _lost_streams(state, "state", STATE), "action": _lost_streams(state, "action", ACTION)},
        unread_actions=_unread(state, "action"),
        streams=tuple((stream.kind != "action", stream.name) for stream in state.streams if stream.columns),
        credit=_credit(state, pseudonyms),
        mentioned=names.in_layout(has_streams=False),
        mentioned_beside_parquet=names.in_layout(has_streams=True),
        are_labels_withheld=state.labelled.labels > 0 and ANNOTATIONS not in state.records,
        is_disputed=state.labelled.disputes > 0,
    )


def _credit(state: CaptureState, pseudonyms: Pseudonyms) -> Sequence[str | None] | None:
    """A person's name in a dataset's becomes a pseudonym."""
    if not (name := (keys := catalog.plain_keys(state)).get(DATASET)):
        return None
    robot = state.device.get("model") if state.device.get("format", "").startswith("LeRobot") else None
    texts, people = (
        (name, keys.get(LICENSE), None if robot == NO_ROBOT else robot),
        state.manifest.identifiers(state.device),
    )
    return (*(text and pseudonyms.scrub_text(text, people) for text in texts), keys.get(COMMIT))


def _omitted_items(state: CaptureState, *, has_parquet: bool) -> Iterator[tuple[str, str]]:
    for stream in state.unexported:
        if not (stream.in_parquet and has_parquet):
            yield stream.name, stream.reason + "; --format parquet has it" * stream.in_parquet
    for item in state.unread:
        if item.holds != "description":
            name = re.sub(r"^/data/demo_\d+/", "/data/demo_N/", item.name)  # one row for all of an HDF5 file's demos
            hint = "; if they are ids, `export.segmentation` takes them" * ("neither in colour nor" in item.reason)
            yield name, f"not read: {item.reason}{hint}" if item.reason else "not read"


def _lost_streams(state: CaptureState, kind: str, key: str) -> tuple[str, ...]:
    """Return the lost streams of this kind. A source may store one action in several forms, and one is enough."""
    left = [stream.name for stream in state.unexported if stream.holds == kind]
    features = state.layout.features if state.layout else {}
    # A leader arm's joints have the type of a state, but the program may export them as the action.
    not_counted = {*left, *(feature.stream for name, feature in features.items() if name == ACTION != key)}
    has_another = key in features or any(
        stream.kind == kind and stream.samples and stream.name not in not_counted for stream in state.streams
    )
    return (*(() if has_another else left), *_unread(state, kind))


def _unread(state: CaptureState, kind: str) -> tuple[str, ...]:
    return tuple(str(item.model_copy(update={"file": None})) for item in state.unread if item.holds == kind)
