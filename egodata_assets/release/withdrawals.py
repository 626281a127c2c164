"""Carries a restriction on a capture over to every other that has its footage: the same bytes, or a known near-copy.

Each copy gets a tie in its own log, so that it stays out after the original is revised or erased.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

import polars as pl

from egodata_assets import catalog
from egodata_assets.capture import attribution, ledger, recordings, rights, ties
from egodata_assets.capture.ingest import custody
from egodata_assets.capture.restrictions import restrictions_on
from egodata_assets.core.decisions import EGODATA
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import digest_of, now
from egodata_assets.core.records.custody import Revision
from egodata_assets.core.records.rights import Right, Tie, TieKind
from egodata_assets.curation.duplicate_index import copies_of_prints, prints_by_footage
from egodata_assets.curation.duplicates import is_by_pictures

_ERASED, _COMPARED = "decisions/footage", "state/_compared"
_COLUMNS = ("id", "recordings", "footage", "prints", "reworks", "withdrawn", "restricted", "tied", "keys", "arrived_at")
# From the surest to the least sure. Scripted or replayed takes can share their actions, so those only wait.
_SAME_BYTES, _SAME_PICTURES, _SAME_ACTIONS = _EVIDENCE = ("the same recording", "the same pictures", "the same actions")


@dataclass(frozen=True)
class _Footage:
    hashes: set[str] = field(default_factory=set)
    prints: set[str] = field(default_factory=set)  # keys in the lake


def tie_copies(lake: Lake) -> list[str]:
    """Bring every capture's ties up to date, and return the captures whose ties changed. Those need a run."""
    lake_now = _Survey(lake)
    if lake_now.is_unrestricted:
        return []
    seen = f"{_COMPARED}/{lake_now.digest}"
    if lake.store.entry(seen):
        return []
    changed = lake_now.tie()
    for entry in lake.store.list(_COMPARED):
        lake.store.delete(entry.key)
    lake.create(seen, b"")
    return changed


def bar_footage_before_erasure(lake: Lake, captures: Collection[str], by: str) -> list[str]:
    """Tie the known copies while there is something to compare them with, and return them.

    Only hashes are kept. They also tie a later upload of a file that erasure was told to keep.
    """
    erased = [capture for capture in captures if ledger.exists(lake, capture)]
    lake_now = _Survey(lake, erased)
    copies = lake_now.tie()
    for capture in erased:
        inherited = (tie for tie in ties.standing(ties.history(lake, capture)) if tie.source not in lake_now.living)
        lasting = [*lake_now.restrictions.get(capture, []), *inherited]
        for digest in lake_now.footage[capture].hashes if lasting else ():
            known = {tie.subject for tie in lake.history(f"{_ERASED}/{digest}", Tie)}
            for tie in (tie for tie in lasting if tie.subject not in known):
                lake.append(f"{_ERASED}/{digest}", tie.model_copy(update={"by": by}))
    return copies


class _Survey:
    """The lake's footage, and the restrictions that people have put on it."""

    def __init__(self, lake: Lake, erased: Collection[str] = ()) -> None:
        self._lake, self._erased, self._started = lake, erased, now()
        # An id is free again after erasure, so what must outlive its capture goes by another source from here on.
        self._lasting = {_source(each): digest_of(each, _first_upload(lake, each).at)[:32] for each in erased}
        self._table = table = catalog.read(lake, _COLUMNS)
        self._erased_hashes = set(lake.store.folders(_ERASED))
        judged = set(table["id"])
        self.living = set(map(_source, {*judged, *erased}))
        self._unsettled = {*(capture for capture in lake.markers("pending") if capture in judged), *erased}
        is_restricted = (pl.col("withdrawn").list.len() > 0) | (pl.col("restricted") != "{}")
        self.restrictions = {
            capture: _as_ties(_source(capture), withdrawn, json.loads(restricted))
            for capture, withdrawn, restricted in table.filter(is_restricted)["id", "withdrawn", "restricted"].rows()
            if capture not in self._unsettled
        }
        self.restrictions |= {capture: own for capture in self._unsettled if (own := self._restrictions_now(capture))}
        self._reuploads = self._find_reuploads()
        self.restrictions = {
            capture: kept
            for capture, own in self.restrictions.items()
            if (kept := [tie for tie in own if tie.kind != "correction" or self._reuploads.get(capture)])
        }
        self._tied = {*table.filter("tied")["id"], *(each for each in self._unsettled if ties.history(lake, each))}
        self.footage: dict[str, _Footage] = {}

    @property
    def is_unrestricted(self) -> bool:
        return not (self.restrictions or self._erased_hashes or self._tied)

    @property
    def digest(self) -> str:
        restrictions = sorted(
            (tie.source, tie.kind, tie.rights, tie.decisions) for own in self.restrictions.values() for tie in own
        )
        footage = self._table["id", "recordings", "prints", "reworks"].write_json()
        return digest_of(footage, restrictions, sorted(self._erased_hashes))[:32]

    def tie(self) -> list[str]:
        self._read_footage()
        self._note_spellings()
        due: dict[str, dict[tuple[str, str], Tie]] = defaultdict(dict)
        origins: dict[str, list[Tie]] = defaultdict(list, {key: [*own] for key, own in self.restrictions.items()})
        for capture, footage in self.footage.items():
            for digest in footage.hashes & self._erased_hashes:
                for tie in self._lake.history(f"{_ERASED}/{digest}", Tie):
                    due[capture].setdefault(tie.subject, tie)
        for capture in (*self._tied, *due):  # a copy stands in for an original that is gone
            inherited = (*ties.standing(ties.history(self._lake, capture)), *due[capture].values())
            origins[capture] += [tie for tie in inherited if tie.source not in self.living]
        links = self._links() if any(origins.values()) else {}
        for origin, own in origins.items():
            for capture, evidence in _reached(origin, links).items() if own else ():
                for tie in own:
                    if tie.kind == "correction" and capture not in self._reuploads.get(origin, ()):
                        continue
                    weakest = max(evidence, tie.evidence, key=_EVIDENCE.index)
                    is_certain = tie.is_certain and weakest != _SAME_ACTIONS and not self._is_mix_up(origin, capture)
                    update = {"evidence": weakest, "is_certain": is_certain}
                    due[capture].setdefault(tie.subject, tie.model_copy(update=update))
        restricting = {tie.subject for own in self.restrictions.values() for tie in own}
        return [
            capture
            for capture in sorted({*due, *self._tied} - {*self._erased})
            if self._update(capture, due[capture], restricting)
        ]

    def _find_reuploads(self) -> dict[str, set[str]]:
        """By corrected capture, the later ones under its name. With no `id`, a changed upload is a new capture."""
        names = self._table.select("id", "arrived_at", name=pl.col("id").str.extract("^(.+)-[0-9a-f]{8}$")).drop_nulls()
        corrected = [capture for capture, own in self.restrictions.items() if own[-1].kind == "correction"]
        earlier = names.filter(pl.col("id").is_in(corrected), ~pl.col("id").is_in(list(self._erased)))
        pairs = earlier.join(names, on="name", suffix="_later").filter(
            pl.col("arrived_at_later") > pl.col("arrived_at")
        )
        return {capture: set(later) for capture, later in pairs.group_by("id").agg("id_later").iter_rows()}

    def _is_mix_up(self, origin: str, copy: str) -> bool:
        """A capture may once have had someone else's file by mistake, and a recall of theirs would be for good."""
        rows = self._table.filter(pl.col("id").is_in([origin, copy]))
        people = {attribution.loose_key(json.loads(keys).get("contributor", "")) for keys in rows["keys"]}
        return len(people - {""}) > 1 and bool(rows.filter(pl.col("id") == origin)["reworks"].sum())

    def _restrictions_now(self, capture: str) -> list[Tie]:
        held = custody.load(self._lake, capture)
        withdrawn = rights.eligibility(self._lake, capture, held.manifest, ()).withdrawn
        counts = restrictions_on(self._lake, capture)
        says_more = capture in self._erased and set(withdrawn) != set(Right)  # than its withdrawal does already
        if says_more and not _is_duplicate(self._lake, capture):
            counts["erasure"] = 1
        return _as_ties(self._lasting.get(_source(capture), _source(capture)), withdrawn, counts)

    def _read_footage(self) -> None:
        """A restriction covers every revision of its capture. Of any other, only what could be released matters."""
        columns = ("id", "recordings", "footage", "prints", "reworks")
        to_read = set(self._unsettled)
        for capture, hashes, footage, prints, reworks in self._table.select(columns).iter_rows():
            self.footage[capture] = _Footage({*hashes, *filter(None, [footage])}, {prints} if prints else set())
            if not hashes or (reworks and capture in self.restrictions):
                to_read.add(capture)
        for capture in to_read:
            revisions = self._lake.history(ledger.revisions(capture), Revision)
            own = self.footage.setdefault(capture, _Footage())
            is_restricted = capture in self.restrictions
            own.hashes.update(*map(recordings.hashes_of, revisions if is_restricted else revisions[-1:]))
            by_footage = prints_by_footage(self._lake, capture) if is_restricted else {}
            own.hashes.update(by_footage)
            own.prints.update(filter(None, by_footage.values()))

    def _note_spellings(self) -> None:
        """For every name that has withdrawn, so that this too outlives the captures that bear it."""
        withdrawn = [capture for capture, own in self.restrictions.items() if own[0].kind == "withdrawal"]
        keys = self._table.filter(pl.col("id").is_in(withdrawn))["keys"]
        for name in {json.loads(text).get("contributor") for text in keys} - {None}:
            if self._lake.last_number(ledger.contributor_rights(name)):
                attribution.note_spelling(self._lake, "contributor", name)

    def _links(self) -> dict[str, dict[str, str]]:
        """By capture, its copies with the surest evidence for each."""
        links: dict[str, dict[str, str]] = defaultdict(dict)
        for first, second, evidence in sorted(self._pairs(), key=lambda pair: _EVIDENCE.index(pair[2])):
            if first != second:
                links[first].setdefault(second, evidence)
                links[second].setdefault(first, evidence)
        return links

    def _pairs(self) -> Iterator[tuple[str, str, str]]:
        holders: dict[str, str] = {}
        for capture, footage in self.footage.items():
            yield from ((holders.setdefault(digest, capture), capture, _SAME_BYTES) for digest in footage.hashes)
        owners = {key: capture for capture, footage in self.footage.items() for key in footage.prints}
        for copy in copies_of_prints(self._lake, owners).copies:
            first, second = (owners[key] for key in copy.captures)
            yield first, second, _SAME_PICTURES if is_by_pictures(copy) else _SAME_ACTIONS

    def _update(
        self,
        capture: str,
        due: Mapping[tuple[str, str], Tie],
        restricting: Collection[tuple[str, str]],
    ) -> bool:
        """A tie ends with the restriction that it relays, or when a person detaches it. Never by a new upload."""
        log = ties.history(self._lake, capture)
        known = {tie.source for tie in log}
        renamed = [
            tie.model_copy(update={"source": source})
            for tie in log
            if (source := self._lasting.get(tie.source)) and source not in known
        ]
        log += renamed
        # One that is newer than this survey relays a decision that it has not seen.
        standing = {tie.subject: tie for tie in ties.standing(log) if tie.at <= self._started}
        last_tied = {tie.subject: tie for tie in log if tie.action == "tie"}
        news = [
            tie
            for subject, tie in due.items()
            if tie.source != _source(capture)
            if subject not in last_tied
            or tie.exceeds(last_tied[subject])
            or (subject in standing and tie.source in self.living and standing[subject].rights != tie.rights)
        ]
        news += [
            tie.model_copy(update={"rights": (), "decisions": 0})
            for subject, tie in standing.items()
            if tie.source in self.living and subject not in restricting
        ]
        records = [*renamed, *(tie.model_copy(update={"by": EGODATA, "at": now()}) for tie in news)]
        with ledger.changing(self._lake, *[capture] * bool(records)):
            for tie in records:
                self._lake.append(ledger.ties(capture), tie)
        return bool(records)


def _source(capture: str) -> str:
    return digest_of("capture", capture)[:32]


def _first_upload(lake: Lake, capture: str) -> Revision:
    return lake.require(lake.numbered(ledger.revisions(capture), 1), Revision)


def _as_ties(source: str, withdrawn: Collection[Right], counts: Mapping[TieKind, int]) -> list[Tie]:
    blank = Tie(action="tie", kind="withdrawal", source=source, evidence=_SAME_BYTES, by=EGODATA, at=now())
    own = [blank.model_copy(update={"rights": tuple(right for right in Right if right in withdrawn)})]
    own += [blank.model_copy(update={"kind": kind, "decisions": count}) for kind, count in counts.items()]
    return [tie for tie in own if tie.restricts]


def _is_duplicate(lake: Lake, capture: str) -> bool:
    """To erase a second upload of a take says nothing about the first."""
    state = ledger.current_state(lake, capture)[1]
    return bool(state and any(check.name == "duplicate" and check.holds for check in state.checks))


def _reached(origin: str, links: Mapping[str, Mapping[str, str]]) -> dict[str, str]:
    """Copies at any remove, as not every pair among many copies is tried. Each has the weakest evidence on its way."""
    reached = {origin: _SAME_BYTES}
    for count, evidence in enumerate(_EVIDENCE, start=1):
        waiting = list(reached)
        while waiting:
            for other, link in links.get(waiting.pop(), {}).items():
                if other not in reached and link in _EVIDENCE[:count]:
                    reached[other] = evidence
                    waiting.append(other)
    del reached[origin]
    return reached
