"""What a release keeps of each capture: the records that it used, and nothing that names anyone."""

import json
from collections.abc import Mapping, Sequence

from egodata_assets.capture import ledger
from egodata_assets.capture.annotations.builder import ANNOTATIONS
from egodata_assets.capture.episodes.reviews import REVIEWER
from egodata_assets.capture.privacy.findings import SOUND
from egodata_assets.capture.retargeting.retarget import RETARGETING
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import digest_of
from egodata_assets.core.records.checks import Disposition
from egodata_assets.core.records.embodiment import Retargeting
from egodata_assets.core.records.provenance import Provenance
from egodata_assets.core.records.release import PinnedCapture, Split
from egodata_assets.core.records.rights import Right
from egodata_assets.core.records.state import CaptureState
from egodata_assets.core.records.timeline import View
from egodata_assets.release.pseudonyms import COLUMNS, Pseudonyms

type Places = Mapping[str, tuple[Split, int]]


def pinned(
    lake: Lake,
    state: CaptureState,
    location: str,
    view: View,
    places: Places,
    pseudonyms: Pseudonyms,
    needed: Sequence[Right],
) -> PinnedCapture:
    def names(disposition: Disposition) -> tuple[str, ...]:
        return tuple(dict.fromkeys(check.name for check in state.checks if check.disposition is disposition))

    followed = (at := state.records.get(RETARGETING)) and lake.pinned(at, Retargeting).result.content_digest
    splits, groups = {places[e.id][0] for e in state.episodes}, {places[e.id][1] for e in state.episodes}
    identifiers = state.manifest.identifiers(state.device)
    named = identifiers | {key: value for key, value in state.manifest.plain().items() if key in COLUMNS}
    grants = {
        right: grant.model_copy(
            update={"reference": grant.reference and pseudonyms.within(grant.reference, identifiers)}
        )
        for right, grant in state.eligibility.grants.items()
        if right in needed
    }
    return PinnedCapture(
        id=state.id,
        public_id=state.public_id,
        sound=state.records.get(SOUND),
        annotations=state.records.get(ANNOTATIONS),
        retargeting=state.records.get(RETARGETING),
        provenance=_without_names(lake, state.manifest.provenance, pseudonyms, identifiers),
        values=digest_of(view.content_digest, followed),
        origins=view.origins,
        pseudonyms={key: pseudonyms.name(key, value) for key, value in sorted(named.items())},
        grants=grants,
        privacy=state.privacy,
        identity=state.identity,
        state=location,
        view=state.records["view"],
        clips={key: state.records[key] for key in state.layout.cameras} if state.layout else {},
        depths={key: state.records[key] for key in state.layout.depths} if state.layout else {},
        split=splits.pop() if len(splits) == 1 else None,
        group=groups.pop() if len(groups) == 1 else None,
        disposition=state.disposition,
        repairs=names(Disposition.REPAIR),
        unverified=names(Disposition.UNVERIFIED),
        settled=tuple(dict.fromkeys(check.name for check in state.checks if check.decided_by == REVIEWER)),
    )


def _without_names(
    lake: Lake, made: Provenance | None, pseudonyms: Pseudonyms, identifiers: Mapping[str, str]
) -> Provenance | None:
    """Other captures go by the ids that exports give them."""

    def public(written: str) -> str:
        capture = ledger.owner_of(lake, written)
        if not capture or not (state := ledger.current_state(lake, capture)[1]):
            return pseudonyms.name("capture", written)
        return written if written.startswith(state.public_id) else state.public_id + written.removeprefix(capture)

    if not made:
        return None
    written = json.loads(
        pseudonyms.in_json(made.model_dump_json(include={"generator", "assets", "settings"}), identifiers, ())
    )
    other = made.counterfactual and made.counterfactual.model_copy(update={"of": public(made.counterfactual.of)})
    return made.model_copy(update=written | {"sources": tuple(map(public, made.sources)), "counterfactual": other})
