"""Copies one capture into the raw tier, and leaves the source unchanged."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pydantic import JsonValue

from egodata_assets.capture import ledger
from egodata_assets.capture.ingest import consent, custody, datasets, known_episodes
from egodata_assets.capture.ingest.amend import Overrides, restrict
from egodata_assets.capture.ingest.discover import Arrival
from egodata_assets.capture.ingest.manifests import ResolvedManifest, parse_manifests, read_manifests
from egodata_assets.capture.ingest.overlay import AmendmentStatus
from egodata_assets.core.errors import BadDataError
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import now, slug
from egodata_assets.core.records.custody import Amendment, Revision
from egodata_assets.core.records.manifest import person_key
from egodata_assets.core.records.state import CaptureState
from egodata_assets.sources.readers import reader_for


@dataclass(frozen=True)
class Received:
    """The result of ingesting one capture."""

    id: str
    revision: int
    is_new_revision: bool
    is_superseded: bool  # this upload was ingested before, and a later one is in force
    overruled: tuple[str, ...] = ()  # given keys that were ignored, because a person has corrected them
    duplicate_of: str | None = None
    remarks: tuple[str, ...] = ()  # notes on other files in the upload
    source: str = ""


def peek_manifest(arrival: Arrival) -> ResolvedManifest:
    """Read an upload's manifest without copying anything."""
    return read_manifests({name: arrival.store.read(arrival.files[name].key) or b"" for name in arrival.manifests})


def receive(
    lake: Lake, arrival: Arrival, overrides: Overrides, by: str, batch: dict[str, Revision] | None = None
) -> Received:
    """Copy an upload into the lake, record its revision and overrides, and claim its identity.

    `batch` collects the revisions of one command, so that two of its sources never become one capture.
    """
    known_episodes.refuse_before_copying(lake, arrival)
    # Copy the recording first: if it was erased, its manifest and sidecars must not come in either.
    largest_first = sorted(arrival.files.items(), key=lambda pair: (pair[0] in arrival.manifests, -pair[1].size_bytes))
    copied = {name: lake.keep_original(arrival.store, entry) for name, entry in largest_first}
    files = {name: copied[name] for name in arrival.files}
    why = "Given at ingest."
    manifests = custody.manifest_bytes(lake, files, arrival.manifests)
    stated = read_manifests(manifests, [overrides.as_amendment("ingest", by, why)])
    overrides = _origin(arrival, stated) | overrides
    identity = custody.identity_of(files, arrival.manifests, stated, arrival.part)
    lake.refuse_if_erased(identity, "it")
    part, known_id = arrival.part, None
    episode = known_episodes.Episode.of(lake, part, files)
    if episode and (known := known_episodes.recognise(episode, arrival, identity)):
        part, files, known_id = known.episode.part, known.episode.files, known.capture
        identity = custody.identity_of(files, arrival.manifests, stated, part)
    capture = stated.manifest.id or known_id or f"{slug(arrival.name)}-{identity[:8]}"
    revision = Revision(
        source=arrival.source,
        identity=identity,
        files=files,
        manifests=arrival.manifests,
        outside_links=arrival.outside_links,
        part=part,
        by=by,
        at=now(),
    )
    if batch is not None and (other := batch.setdefault(capture, revision)).identity != identity:
        raise BadDataError(f"its id, {capture}, is also that of {other.source}. Give each capture an id of its own.")
    earlier = lake.history(ledger.revisions(capture), Revision)
    if earlier and earlier[-1].manifests and not revision.manifests and not revision.part:
        revision = _replace_one_file(lake, capture, revision, earlier[-1])
    if earlier and all(previous.identity != revision.identity for previous in earlier):
        _refuse_other_contributor(lake, capture, stated)
    is_new = not _seen_before(revision, earlier) or _restores_passed_upload(lake, capture, revision, earlier)
    if is_new or revision.files == earlier[-1].files:  # record refusals, so that they outlive this manifest
        refused = consent.refused_in(parse_manifests(manifests).values)
        amendments = lake.history(ledger.amendments(capture), Amendment) if refused and not is_new else []
        already_refused = {
            right for amendment in amendments for right, allowed in amendment.rights.items() if not allowed
        }
        overrides |= Overrides.refusing(refused - already_refused)
    new_overrides = _new_overrides(lake, capture, overrides, is_new)
    number = len(earlier)
    if is_new or new_overrides:
        with ledger.changing(lake, capture):
            if new_overrides:  # first, since the revision is what makes a capture exist
                lake.append(ledger.amendments(capture), new_overrides.as_amendment("ingest", by, why, number + is_new))
            if is_new:
                number = lake.append(ledger.revisions(capture), revision)
    loaded = custody.claim_identity(lake, custody.load(lake, capture))
    # A duplicate is never released, so its refusals must also reach the original.
    owner = loaded.owner if loaded.is_duplicate else None
    if owner:
        restrict(lake, owner, overrides, by, "Given at the ingest of its duplicate.")
    elif episode and is_new:
        known_episodes.remember(episode, arrival.name, capture)
    latest = {change.key: change for change in loaded.changes if not change.is_correction}
    overruled = [key for key in new_overrides.values if key in latest and latest[key].fate is AmendmentStatus.OVERRULED]
    return Received(
        capture,
        number,
        is_new,
        not is_new and earlier[-1].files != revision.files,
        tuple(overruled),
        owner,
        source=arrival.source,
    )


def _origin(arrival: Arrival, stated: ResolvedManifest) -> Overrides:
    """Return the keys that say where an upload is from, less those that its manifest states."""
    values: dict[str, JsonValue] = {datasets.LICENSE: arrival.license} if arrival.license else {}
    if arrival.repository and not arrival.dataset_location:  # so that a release credits it too
        values[datasets.DATASET] = arrival.repository.name
    values = {key: value for key, value in values.items() if key not in stated.manifest.extra}
    return Overrides(values | ({datasets.COMMIT: arrival.repository.commit} if arrival.repository else {}))


def _refuse_other_contributor(lake: Lake, capture: str, stated: ResolvedManifest) -> None:
    """Raise if the id belongs to another contributor, since a withdrawal or erasure would hit the wrong footage."""
    loaded = custody.load(lake, capture)
    as_uploaded = read_manifests(custody.manifest_bytes(lake, loaded.revision.files, loaded.revision.manifests))
    people = {person_key(resolved.manifest.contributor or "") for resolved in (loaded.stated, as_uploaded)} - {""}
    if people and person_key(stated.manifest.contributor or "") not in {"", *people}:
        raise BadDataError(
            f"its id, {capture}, is that of another contributor's recording. Give it an id of its own, or if it is the "
            f"same take, first use `egodata amend {capture} --set contributor=ID --why TEXT`."
        )


def _replace_one_file(lake: Lake, capture: str, upload: Revision, last: Revision) -> Revision:
    """Return the last revision with one file replaced by a new copy. The manifest and other files are kept."""
    loaded, files = custody.load(lake, capture), dict(last.files)
    known = [*last.files, *loaded.missing]
    for name, checksum in upload.files.items():
        same_name = [path for path in known if path.rpartition("/")[2] == name]
        same_reader = [path for path in known if reader_for(path) and reader_for(path) is reader_for(name)]
        if len(counterparts := same_name or same_reader) != 1:
            raise BadDataError(
                f"it is not clear which file of {capture} it replaces. Give it that name, or ingest the folder."
            )
        files[counterparts[0]] = checksum
    identity = custody.identity_of(files, last.manifests, loaded.stated, last.part)
    return last.model_copy(
        update={"files": files, "identity": identity, "source": upload.source, "by": upload.by, "at": upload.at}
    )


def _restores_passed_upload(lake: Lake, capture: str, revision: Revision, earlier: Sequence[Revision]) -> bool:
    """Return whether this upload passed earlier and the latest one is held, in which case it may replace that."""
    if revision.files == earlier[-1].files:
        return False
    held = {state.revision: state.disposition.holds for state in lake.history(ledger.states(capture), CaptureState)}
    same = [number for number, other in enumerate(earlier, start=1) if other.files == revision.files]
    return bool(held.get(len(earlier))) and any(held.get(number) is False for number in same)


def _seen_before(revision: Revision, earlier: Sequence[Revision]) -> bool:
    """Return whether these files were ingested already, so that an old upload never displaces a newer one.

    A source that was edited and then edited back counts as new.
    """
    from_here = [other for other in earlier if other.source == revision.source]
    return any(
        other.files == revision.files for other in (from_here[-1:] + list(earlier[-1:]) if from_here else earlier)
    )


def _new_overrides(lake: Lake, capture: str, overrides: Overrides, is_new_revision: bool) -> Overrides:
    """Drop the overrides that an earlier ingest recorded, except refusals that a grant has since lifted.

    Overrides of a stream or a list position apply to one upload, so they are recorded again with each revision.
    """
    earlier = lake.history(ledger.amendments(capture), Amendment)
    at_ingest = [amendment for amendment in earlier if amendment.through == "ingest"]
    given = {key: value for amendment in at_ingest for key, value in amendment.values.items()}
    if is_new_revision:
        given = {key: value for key, value in given.items() if not key.startswith(("streams", "episodes.", "events."))}
    answered = {right for amendment in at_ingest for right in amendment.rights}
    refused = consent.standing_refusals(lake, capture, earlier)
    return replace(
        overrides.against(consent.open_doubts(lake, capture, earlier)),
        values={key: value for key, value in overrides.values.items() if given.get(key, ...) != value},
        rights={right: yes for right, yes in overrides.rights.items() if right not in (answered if yes else refused)},
    )
