"""Pins each capture of a release: the records that were used, with pseudonyms in place of people."""

import json
from collections.abc import Mapping

from egodata_assets.capture import ledger
from egodata_assets.capture.annotations.builder import ANNOTATIONS
from egodata_assets.capture.episodes.reviews import REVIEWER
from egodata_assets.capture.hands.features import HANDS
from egodata_assets.capture.privacy.findings import SOUND
from egodata_assets.capture.retargeting.retarget import RETARGETING
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import digest_of
from egodata_assets.core.records.checks import Disposition
from egodata_assets.core.records.embodiment import Retargeting
from egodata_assets.core.records.hands import Hands
from egodata_assets.core.records.provenance import Provenance
from egodata_assets.core.records.release import PinnedCapture
from egodata_assets.core.records.state import CaptureState
from egodata_assets.core.records.timeline import SegmentationClip, View
from egodata_assets.release.pseudonyms import COLUMNS, Pseudonyms


def pin_capture(lake: Lake, state: CaptureState, location: str, view: View, pseudonyms: Pseudonyms) -> PinnedCapture:
    """Return a capture's records, grants, pseudonyms and check results. A plan adds its split, and picks its grants."""

    def names(disposition: Disposition) -> tuple[str, ...]:
        return tuple(dict.fromkeys(check.name for check in state.checks if check.disposition is disposition))

    retargeting_digest = (key := state.records.get(RETARGETING)) and lake.pinned(key, Retargeting).result.content_digest
    hands = lake.pinned(state.records[HANDS], Hands).result if HANDS in state.records else None
    segmented = {key: state.records[key] for key in view.segmentations}
    identifiers = state.manifest.identifiers(state.device)
    named = identifiers | {key: value for key, value in state.manifest.plain().items() if key in COLUMNS}
    grants = {
        right: grant.model_copy(
            update={"reference": grant.reference and pseudonyms.scrub_text(grant.reference, identifiers)}
        )
        for right, grant in state.eligibility.grants.items()
    }
    return PinnedCapture(
        id=state.id,
        public_id=state.public_id,
        sound=state.records.get(SOUND),
        annotations=state.records.get(ANNOTATIONS),
        retargeting=state.records.get(RETARGETING),
        hands=state.records.get(HANDS),
        hands_from=tuple(hands.methods.values()) if hands else (),
        provenance=_without_names(lake, state.manifest.provenance, pseudonyms, identifiers),
        values=digest_of(view.content_digest, retargeting_digest, *([hands.content_digest] if hands else [])),
        origins=view.origins | {key: lake.pinned(at, SegmentationClip).result.origin for key, at in segmented.items()},
        segmentations=segmented,
        pseudonyms={key: pseudonyms.name(key, value) for key, value in sorted(named.items())},
        grants=grants,
        privacy=state.privacy,
        identity=state.identity,
        state=location,
        view=state.records["view"],
        clips={key: state.records[key] for key in state.layout.cameras} if state.layout else {},
        depths={key: state.records[key] for key in state.layout.depths} if state.layout else {},
        split=None,
        group=None,
        disposition=state.disposition,
        repairs=names(Disposition.REPAIR),
        unverified=names(Disposition.UNVERIFIED),
        settled=tuple(dict.fromkeys(check.name for check in state.checks if check.decided_by == REVIEWER)),
    )


def _without_names(
    lake: Lake, provenance: Provenance | None, pseudonyms: Pseudonyms, identifiers: Mapping[str, str]
) -> Provenance | None:
    """Return the provenance with pseudonyms, and with other captures under their public ids."""

    def public(written: str) -> str:
        capture = ledger.owner_of(lake, written)
        if not capture or not (state := ledger.current_state(lake, capture)[1]):
            return pseudonyms.name("capture", written)
        return written if written.startswith(state.public_id) else state.public_id + written.removeprefix(capture)

    if not provenance:
        return None
    written = json.loads(
        pseudonyms.scrub_json(provenance.model_dump_json(include={"generator", "assets", "settings"}), identifiers, ())
    )
    other = provenance.counterfactual and provenance.counterfactual.model_copy(
        update={"of": public(provenance.counterfactual.of)}
    )
    return provenance.model_copy(
        update=written | {"sources": tuple(map(public, provenance.sources)), "counterfactual": other}
    )
