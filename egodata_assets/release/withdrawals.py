"""Extends a restriction on a capture to every other capture with the same footage, byte for byte or as a near-copy.

Each copy gets a tie: a record of the restriction in its own log, which outlives a revision or erasure of the original.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial

import polars as pl

from egodata_assets import catalog
from egodata_assets.capture import attribution, ledger, recordings, rights, ties
from egodata_assets.capture.ingest import custody
from egodata_assets.capture.restrictions import restrictions_on
from egodata_assets.core.decisions import EGODATA
from egodata_assets.core.lake import Lake
from egodata_assets.core.lake.checksums import sha256_of
from egodata_assets.core.records.base import digest_of, now
from egodata_assets.core.records.custody import Revision
from egodata_assets.core.records.rights import Right, Tie, TieKind
from egodata_assets.curation.duplicate_index import copies_of_fingerprints, fingerprints_by_footage
from egodata_assets.curation.duplicates import is_still_match, is_video_match

_ERASED, _COMPARED = "decisions/footage", "state/_compared"
_MOST_SEARCHED_AT_ONCE = 7  # captures
_COLUMNS = ("id", "recordings", "footage", "prints", "reworks", "withdrawn", "restricted", "tied", "keys", "arrived_at")
# Strongest first. Unrelated videos can share an opening title, takes of an untouched scene share a still picture, and
# scripted or replayed takes can share their actions, so such a match only waits for a person.
_EVIDENCE = ("the same recording", "the same pictures", "the same shot", "the same still picture", "the same actions")
_SAME_BYTES, _SAME_PICTURES, _SAME_SHOT, _SAME_STILL, _SAME_ACTIONS = _EVIDENCE


@dataclass(frozen=True)
class _Footage:
    hashes: set[str] = field(default_factory=set)
    fingerprints: set[str] = field(default_factory=set)  # keys in the lake


def propagate_restrictions(lake: Lake, *, may_defer: bool = False) -> list[str]:
    """Bring every capture's ties up to date, and return the captures whose ties changed. Those need a run.

    With `may_defer`, drops and rejections reach only identical files for now. Near-copies take seconds to find, and
    these decisions matter only to what leaves the lake, before which this is called again.
    """
    scan = _RestrictionScan(lake)
    if scan.is_unrestricted:
        return []
    compared, is_deferred = f"{_COMPARED}/{scan.digest}", may_defer and scan.can_defer
    seen = compared + "-bytes" * is_deferred
    if any(map(lake.store.entry, {compared, seen})):
        return []
    changed = scan.tie(finds_near_copies=not is_deferred)
    for entry in lake.store.list(_COMPARED):
        lake.store.delete(entry.key)
    lake.create(seen, b"")
    return changed


def is_search_deferred(lake: Lake) -> bool:
    """Return whether the near-copies of dropped or rejected footage are still to be looked for."""
    return any(entry.key.endswith("-bytes") for entry in lake.store.list(_COMPARED))


def restrict_copies_before_erasure(lake: Lake, captures: Collection[str], by: str) -> list[str]:
    """Restrict the known copies of captures that are about to be erased, and return those copies.

    Only hashes are kept. They also restrict a later upload of a file that the erasure was told to keep.
    """
    existing = ledger.existing(lake, captures)
    erased = [capture for capture in captures if capture in existing]
    scan = _RestrictionScan(lake, erased)
    copies = scan.tie()
    for capture in erased:
        inherited = (
            tie for tie in ties.ties_in_force(ties.history(lake, capture)) if tie.source not in scan.existing_sources
        )
        permanent = [*scan.restrictions.get(capture, []), *inherited]
        for digest in scan.footage[capture].hashes if permanent else ():
            known = {tie.subject for tie in lake.history(f"{_ERASED}/{digest}", Tie)}
            for tie in (tie for tie in permanent if tie.subject not in known):
                lake.append(f"{_ERASED}/{digest}", tie.model_copy(update={"by": by}))
    return copies


class _RestrictionScan:
    """A snapshot of the lake's footage and of the restrictions that people have put on it."""

    def __init__(self, lake: Lake, erased: Collection[str] = ()) -> None:
        self._lake, self._erased, self._started = lake, erased, now()
        # An id can be reused after erasure, so ties that outlive their capture get a source id of their own.
        self._permanent_sources = {
            _source_id(capture): digest_of(capture, _first_upload(lake, capture).at)[:32] for capture in erased
        }
        self._table = table = catalog.read(lake, _COLUMNS)
        self._erased_hashes = set(lake.store.folders(_ERASED))
        self._pending = {*table["id"].filter(table["id"].is_in(list(lake.markers("pending")))), *erased}
        is_restricted = (pl.col("withdrawn").list.len() > 0) | (pl.col("restricted") != "{}")
        self.restrictions = {
            capture: _as_ties(_source_id(capture), withdrawn, json.loads(restricted))
            for capture, withdrawn, restricted in table.filter(is_restricted)["id", "withdrawn", "restricted"].rows()
            if capture not in self._pending
        }
        current = lake.map_by(self._current_restrictions, self._pending)
        self.restrictions |= {capture: restrictions for capture, restrictions in current.items() if restrictions}
        self._reuploads = self._find_reuploads()
        self.restrictions = {
            capture: kept
            for capture, restrictions in self.restrictions.items()
            if (kept := [tie for tie in restrictions if tie.kind != "correction" or self._reuploads.get(capture)])
        }
        self._tied = {
            *table.filter("tied")["id"],
            *(capture for capture, log in lake.map_by(partial(ties.history, lake), self._pending).items() if log),
        }
        self.footage: dict[str, _Footage] = {}  # of the captures whose rows do not say it all
        self._montages: set[tuple[str, str]] = set()  # each with a capture that it has a part of

    @cached_property
    def existing_sources(self) -> set[str]:
        """Return the source id of every capture in the lake."""
        return set(map(_source_id, [*self._table["id"].to_list(), *self._erased]))

    @property
    def is_unrestricted(self) -> bool:
        """Return whether the lake has no restriction, erased footage or tie."""
        return not (self.restrictions or self._erased_hashes or self._tied)

    @property
    def can_defer(self) -> bool:
        """Return whether the search for near-copies is slow, and no right or anyone's privacy depends on it."""
        kinds = {tie.kind for restrictions in self.restrictions.values() for tie in restrictions}
        return len(self._table) > _MOST_SEARCHED_AT_ONCE and not self._erased_hashes and kinds <= {"drop", "rejection"}

    @property
    def digest(self) -> str:
        """Return a digest of the footage and the restrictions, so that an unchanged lake is not compared again."""
        restrictions = sorted(
            (tie.source, tie.kind, tie.rights, tie.decisions)
            for restrictions in self.restrictions.values()
            for tie in restrictions
        )
        slices = self._table["id", "recordings", "prints", "reworks"].iter_slices(100_000)
        footage = sha256_of(rows.write_ndjson().encode() for rows in slices)
        return digest_of(footage, restrictions, sorted(self._erased_hashes))[:32]

    def tie(self, *, finds_near_copies: bool = True) -> list[str]:
        """Write the ties that each copy should have, and return the captures whose ties changed."""
        self._read_footage()
        self._note_spellings()
        required: dict[str, dict[tuple[str, str], Tie]] = defaultdict(dict)
        origins: dict[str, list[Tie]] = defaultdict(
            list, {key: [*restrictions] for key, restrictions in self.restrictions.items()}
        )
        for capture, digest in self._hashes.filter(pl.col("hash").is_in(self._erased_hashes)).iter_rows():
            for tie in self._lake.history(f"{_ERASED}/{digest}", Tie):
                required[capture].setdefault(tie.subject, tie)
        for capture in (*self._tied, *required):  # a copy stands in for an original that is gone
            inherited = (*ties.ties_in_force(ties.history(self._lake, capture)), *required[capture].values())
            origins[capture] += [tie for tie in inherited if tie.source not in self.existing_sources]
        links = self._links(finds_near_copies) if any(origins.values()) else {}
        for origin, restrictions in origins.items():
            for capture, evidence in _transitive_copies(origin, links, self._montages).items() if restrictions else ():
                for tie in restrictions:
                    if tie.kind == "correction" and capture not in self._reuploads.get(origin, ()):
                        continue
                    weakest = max(evidence, tie.evidence, key=_EVIDENCE.index)
                    is_certain = tie.is_certain and weakest in (_SAME_BYTES, _SAME_PICTURES)
                    is_certain = is_certain and not self._is_mix_up(origin, capture)
                    update = {"evidence": weakest, "is_certain": is_certain}
                    required[capture].setdefault(tie.subject, tie.model_copy(update=update))
        active_subjects = {tie.subject for restrictions in self.restrictions.values() for tie in restrictions}
        captures = sorted({*required, *self._tied} - {*self._erased})
        changed = self._lake.map_by(lambda one: self._update(one, required.get(one, {}), active_subjects), captures)
        return [capture for capture, has_changed in changed.items() if has_changed]

    def _find_reuploads(self) -> dict[str, set[str]]:
        """Return the later uploads under each corrected capture's name. Without an `id`, each is a new capture."""
        names = self._table.select("id", "arrived_at", name=pl.col("id").str.extract("^(.+)-[0-9a-f]{8}$")).drop_nulls()
        corrected = [
            capture for capture, restrictions in self.restrictions.items() if restrictions[-1].kind == "correction"
        ]
        earlier = names.filter(pl.col("id").is_in(corrected), ~pl.col("id").is_in(list(self._erased)))
        pairs = earlier.join(names, on="name", suffix="_later").filter(
            pl.col("arrived_at_later") > pl.col("arrived_at")
        )
        return {capture: set(later) for capture, later in pairs.group_by("id").agg("id_later").iter_rows()}

    def _is_mix_up(self, origin: str, copy: str) -> bool:
        """Return whether the original was revised and names another contributor than the copy.

        It may once have had that person's file by mistake, and a recall of their release could not be undone.
        """
        rows = self._table.filter(pl.col("id").is_in([origin, copy]))
        people = {attribution.loose_key(json.loads(keys).get("contributor", "")) for keys in rows["keys"]}
        return len(people - {""}) > 1 and bool(rows.filter(pl.col("id") == origin)["reworks"].sum())

    def _current_restrictions(self, capture: str) -> list[Tie]:
        stored = custody.load(self._lake, capture)
        withdrawn = rights.eligibility(self._lake, capture, stored.manifest, ()).withdrawn
        counts = restrictions_on(self._lake, capture)
        adds_restriction = capture in self._erased and set(withdrawn) != set(Right)  # full withdrawal covers it already
        if adds_restriction and not _is_duplicate(self._lake, capture):
            counts["erasure"] = 1
        return _as_ties(self._permanent_sources.get(_source_id(capture), _source_id(capture)), withdrawn, counts)

    def _read_footage(self) -> None:
        """Collect hashes and fingerprints: of every revision of a restricted capture, and the latest of others."""
        is_revised = (pl.col("reworks") > 0) & pl.col("id").is_in(list(self.restrictions))
        to_read = sorted(
            {*self._pending, *self._table.filter((pl.col("recordings").list.len() == 0) | is_revised)["id"]}
        )
        self.footage = self._lake.map_by(self._footage_of, to_read)
        for capture, digest in self._stated_hashes.filter(pl.col("id").is_in(to_read)).iter_rows():
            self.footage[capture].hashes.add(digest)

    def _footage_of(self, capture: str) -> _Footage:
        revisions, is_restricted = self._lake.history(ledger.revisions(capture), Revision), capture in self.restrictions
        by_footage = fingerprints_by_footage(self._lake, capture) if is_restricted else {}
        hashes = set(by_footage).union(*map(recordings.hashes_of, revisions if is_restricted else revisions[-1:]))
        return _Footage(hashes, set(filter(None, by_footage.values())))

    @cached_property
    def _stated_hashes(self) -> pl.DataFrame:
        hashes = self._table.select("id", hash=pl.concat_list("recordings", "footage"))
        return hashes.explode("hash", empty_as_null=False).drop_nulls()

    @cached_property
    def _hashes(self) -> pl.DataFrame:
        """Return each capture's `id` with each `hash` of its footage."""
        read = [(capture, digest) for capture, footage in self.footage.items() for digest in footage.hashes]
        stated = self._stated_hashes.filter(~pl.col("id").is_in(list(self.footage)))
        return pl.concat([stated, pl.DataFrame(read, stated.schema, orient="row")])

    def _note_spellings(self) -> None:
        """Record the spelling of each withdrawn contributor's name, so that it outlives their captures."""
        withdrawn = [
            capture for capture, restrictions in self.restrictions.items() if restrictions[0].kind == "withdrawal"
        ]
        keys = self._table.filter(pl.col("id").is_in(withdrawn))["keys"]

        def note(name: str) -> None:
            if self._lake.last_number(ledger.contributor_rights(name)):
                attribution.index_spelling(self._lake, "contributor", name)

        self._lake.map(note, {json.loads(text).get("contributor") for text in keys} - {None})

    def _links(self, finds_near_copies: bool) -> dict[str, dict[str, str]]:
        """Return each capture's copies, with the strongest evidence for each."""
        links: dict[str, dict[str, str]] = defaultdict(dict)
        pairs = [*self._identical_pairs(), *(self._near_pairs() if finds_near_copies else ())]
        for first, second, evidence in sorted(pairs, key=lambda pair: _EVIDENCE.index(pair[2])):
            if first != second:
                links[first].setdefault(second, evidence)
                links[second].setdefault(first, evidence)
        return links

    def _identical_pairs(self) -> Iterator[tuple[str, str, str]]:
        shared = self._hashes.filter(pl.col("hash").is_duplicated()).select(pl.col("id").min().over("hash"), other="id")
        for first, second in shared.filter(pl.col("id") != pl.col("other")).unique().sort(pl.all()).iter_rows():
            yield first, second, _SAME_BYTES

    def _near_pairs(self) -> Iterator[tuple[str, str, str]]:
        printed = self._table.select("id", "prints").drop_nulls()
        owners = dict(zip(printed["prints"].to_list(), printed["id"].to_list(), strict=True))
        owners |= {key: capture for capture, footage in self.footage.items() for key in footage.fingerprints}
        search = copies_of_fingerprints(self._lake, owners)
        self._montages = {(owners[montage], owners[source]) for montage, source in search.montages}
        for copy in search.copies:
            first, second = (owners[key] for key in copy.captures)
            weaker = _SAME_STILL if is_still_match(copy) else _SAME_ACTIONS
            stronger = _SAME_SHOT if {(first, second), (second, first)} <= self._montages else _SAME_PICTURES
            yield first, second, stronger if is_video_match(copy) else weaker

    def _update(
        self,
        capture: str,
        required: Mapping[tuple[str, str], Tie],
        active_subjects: Collection[tuple[str, str]],
    ) -> bool:
        """Bring one capture's ties up to date, and return whether any was written.

        A tie ends with its restriction, or when a person detaches it. A new upload never ends it.
        """
        log = ties.history(self._lake, capture)
        known = {tie.source for tie in log}
        renamed = [
            tie.model_copy(update={"source": source})
            for tie in log
            if (source := self._permanent_sources.get(tie.source)) and source not in known
        ]
        log += renamed
        # A tie that is newer than this scan comes from a decision that the scan has not seen.
        in_force = {tie.subject: tie for tie in ties.ties_in_force(log) if tie.at <= self._started}
        latest_ties = {tie.subject: tie for tie in log if tie.action == "tie"}
        new_ties = [
            tie
            for subject, tie in required.items()
            if tie.source != _source_id(capture)
            if subject not in latest_ties
            or tie.exceeds(latest_ties[subject])
            or (subject in in_force and tie.source in self.existing_sources and in_force[subject].rights != tie.rights)
        ]
        new_ties += [
            tie.model_copy(update={"rights": (), "decisions": 0})
            for subject, tie in in_force.items()
            if tie.source in self.existing_sources and subject not in active_subjects
        ]
        records = [*renamed, *(tie.model_copy(update={"by": EGODATA, "at": now()}) for tie in new_ties)]
        with ledger.changing(self._lake, *[capture] * bool(records)):
            for tie in records:
                self._lake.append(ledger.ties(capture), tie)
        return bool(records)


def _source_id(capture: str) -> str:
    """It is `digest_of("capture", capture)`, spelt out since every capture in the lake may need it."""
    return hashlib.sha256(f'["capture","{capture}"]'.encode()).hexdigest()[:32]


def _first_upload(lake: Lake, capture: str) -> Revision:
    return lake.require(lake.numbered(ledger.revisions(capture), 1), Revision)


def _as_ties(source: str, withdrawn: Collection[Right], counts: Mapping[TieKind, int]) -> list[Tie]:
    blank = Tie(action="tie", kind="withdrawal", source=source, evidence=_SAME_BYTES, by=EGODATA, at=now())
    restrictions = [blank.model_copy(update={"rights": tuple(right for right in Right if right in withdrawn)})]
    restrictions += [blank.model_copy(update={"kind": kind, "decisions": count}) for kind, count in counts.items()]
    return [tie for tie in restrictions if tie.restricts]


def _is_duplicate(lake: Lake, capture: str) -> bool:
    """Return whether the capture is held as a duplicate upload. Erasing one does not restrict the original."""
    state = ledger.current_state(lake, capture)[1]
    return bool(state and any(check.name == "duplicate" and check.holds for check in state.checks))


def _transitive_copies(
    origin: str, links: Mapping[str, Mapping[str, str]], montages: Collection[tuple[str, str]]
) -> dict[str, str]:
    """Return the direct and indirect copies of a capture, each with the weakest evidence on the path to it.

    Indirect ones count because the search does not compare every pair among many copies. A path that has led into a
    montage does not lead out to its other parts, which are other footage.
    """
    reached = {(origin, False): _SAME_BYTES}  # by capture, and whether the path has led into a montage
    for count, evidence in enumerate(_EVIDENCE, start=1):
        waiting = list(reached)
        while waiting:
            capture, is_in_montage = waiting.pop()
            for other, link in links.get(capture, {}).items():
                step = other, is_in_montage or (other, capture) in montages
                leads_out = is_in_montage and (capture, other) in montages
                if step not in reached and link in _EVIDENCE[:count] and not leads_out:
                    reached[step] = evidence
                    waiting.append(step)
    return {capture: evidence for (capture, _), evidence in reversed(reached.items()) if capture != origin}
