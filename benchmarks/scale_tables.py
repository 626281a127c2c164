"""Lakes that are too large to have every capture's records, and have only the tables that are made from those.

A row is cloned from that of a capture with records. The records of any capture that a step asks for are made on
demand, so a step that opened every capture would show in its time and in its requests.
"""

import hashlib
import os
import pickle
import re
import shutil
from contextlib import contextmanager
from functools import cached_property, lru_cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl
from polars.testing import assert_frame_equal

from benchmarks import scale_lakes as lakes
from egodata_assets import catalog
from egodata_assets.capture import attribution, ledger
from egodata_assets.core import settings
from egodata_assets.core.lake import open_lake
from egodata_assets.core.lake.local import LocalStore
from egodata_assets.core.records.base import digest_of
from egodata_assets.curation import duplicate_index, duplicate_vectors, duplicates
from egodata_assets.release.facts import table as facts
from egodata_assets.release.pseudonyms import Pseudonyms

_TEMPLATES = {"plain": 0, "labelled": 1, "truncated": 7, "unlicensed": 13}  # the number of a capture of each kind
_REAL_ENTRIES, _PER_BATCH, _MOST_OPENED = 2000, 100_000, 5000
_SLOTS = [f"<{letter}>" for letter in "abcdefghijk"]
_CAPTURE = re.compile(r"(?:^|/)k(\d{6})(?:/|$)")


def untouched():
    """A copy of the lake as it was generated, which also gets the records that were made on demand."""
    return settings.home() / "untouched"


class Cloner:
    """Makes any capture's row from a template's, by replacing all that is its own."""

    def __init__(self, lake, models, size):
        self.models, self.size, self.pseudonyms = models, size, Pseudonyms.of(lake)
        self._of_person = lru_cache(1)(self._of_person)

    def _of_person(self, person):
        name, room = f"person-{person:06d}", f"room-{person:06d}"
        logs = (
            ledger.contributor_rights(name).split("/")[2],
            digest_of("contributor", attribution.loose_key(name))[:32],
        )
        return name, room, *logs, self.pseudonyms.name("contributor", name), self.pseudonyms.name("environment", room)

    def own_texts(self, number):
        person = lakes.person_of(number, self.size)
        session = f"day-{person:06d}-{number // lakes.PER_SESSION:06d}"
        hashes = (
            hashlib.sha256(f"{each}{number}".encode()).hexdigest() for each in self.models[lakes.kind_of(number)].hashes
        )
        return (
            lakes.name_of(number),
            session,
            self.pseudonyms.name("session", session),
            *self._of_person(person),
            *hashes,
        )

    @cached_property
    def texts(self):
        """A row for each capture, with a column for each of its own texts."""
        parts = (range(first, min(first + _PER_BATCH, self.size)) for first in range(0, self.size, _PER_BATCH))
        rows = ([(*self.own_texts(n), None, None)[: len(_SLOTS)] for n in part] for part in parts)
        return pl.concat(pl.DataFrame(part, dict.fromkeys(_SLOTS, pl.String), orient="row") for part in rows)

    def table(self, real, schema):
        """`real` has the rows of the captures with records, which their clones must equal."""
        lines = []
        for number in _TEMPLATES.values():
            lines.append(real.filter(id=lakes.name_of(number)).write_ndjson())
            for slot, own in zip(_SLOTS, self.own_texts(number), strict=False):
                lines[-1] = lines[-1].replace(own, slot)
        templates = pl.read_ndjson("".join(lines).encode(), schema=schema)
        kinds = pl.Series([list(_TEMPLATES).index(lakes.kind_of(number)) for number in range(self.size)])
        numbers, parts = pl.int_range(self.size, eager=True), []
        for first in range(0, self.size, _PER_BATCH):
            chosen = kinds.slice(first, _PER_BATCH), numbers.slice(first, _PER_BATCH)
            parts.append(pl.DataFrame([self._cloned(column, *chosen) for column in templates]))
        assert_frame_equal(_comparable(pl.concat(part.join(real, "id", "semi") for part in parts)), _comparable(real))
        return pl.concat(parts, rechunk=False)

    def _cloned(self, templates, chosen, numbers):
        """The `chosen` ones of a column's templates, each with the texts of the capture with that number."""
        slots = [slot for slot in _SLOTS if slot in templates.to_frame().write_ndjson()]
        if slots and templates.dtype == pl.Struct:
            fields = [self._cloned(field, chosen, numbers) for field in templates.struct.unnest()]
            return pl.DataFrame(fields).to_struct(templates.name)
        if slots and templates.dtype == pl.List:
            lengths = templates.list.len().fill_null(0)
            spans = pl.DataFrame({"end": lengths.cum_sum(), "length": lengths})[chosen].with_columns(number=numbers)
            spans = spans.with_row_index()
            items = spans.select("index", "number", item=pl.int_ranges(pl.col("end") - pl.col("length"), "end"))
            items = items.explode("item", empty_as_null=False)
            flat = self._cloned(
                templates.explode(empty_as_null=False, keep_nulls=False), items["item"], items["number"]
            )
            lists = pl.DataFrame({"index": items["index"], "own": flat}).group_by("index").agg("own")
            own = spans.join(lists, "index", "left", maintain_order="left")["own"]
            return own.fill_null(templates.list.head(0).gather(chosen)).alias(templates.name)
        column = templates.gather(chosen)
        for slot in slots:
            own = self.texts[slot].gather(numbers).fill_null("")
            column = pl.select(pl.lit(column).str.replace_all(slot, pl.lit(own), literal=True)).to_series()
        return column


def _comparable(table):
    """A row's logs are in the order of their hashes."""
    return table.sort("id").with_columns(pl.col("^logs$").list.sort())


def generate(size):
    with open_lake() as lake:
        models, root = lakes.processed_models(lake), Path(lake.store.url())
        (settings.home() / "models.pickle").write_bytes(pickle.dumps(models))
        searched = size - lakes.NEW
        for number in {*range(lakes.NEW), *range(searched, size), *lakes.originals(size).values()}:
            models[lakes.kind_of(number)].clone_into(root, number, size)
        cloner, rows = Cloner(lake, models, size), catalog.read(lake)
        wanted = facts.state_keys(rows)
        known = facts.Facts(lake, rows["id", "state"], wanted).columns(rows["id"], *facts.SCHEMA)
        lake.purge(catalog.SNAPSHOTS)
        assert facts.STORED.write(lake, facts.STORED.revision(lake), cloner.table(known, facts.SCHEMA))
        rows = cloner.table(rows, catalog.SCHEMA)
        assert catalog.STORED.write(lake, catalog.STORED.revision(lake), rows)
        _index_copies(lake, rows.head(searched)["id", "prints"].drop_nulls(), size)
        labelled, (labels,) = (
            models["labelled"],
            (key for key in models["labelled"].records if key.startswith("decisions/")),
        )
        for number in (number for number in range(size) if lakes.kind_of(number) == "labelled"):
            lakes.write(
                f"{root}/{labels.replace(labelled.name, lakes.name_of(number))}", labelled.records[labels].encode()
            )
    shutil.copytree(root, untouched(), copy_function=os.link)


def _index_copies(lake, printed, size):
    """The originals of the copies have their own vectors. The others have some capture's, with signs flipped."""
    entries = {n: duplicates.index_entry(lakes.prints_of(n, size)) for n in range(min(_REAL_ENTRIES, size - lakes.NEW))}
    pool, chance = [entry.anchors.astype(np.float32) for entry in entries.values()], np.random.default_rng(0)
    entries |= {n: duplicates.index_entry(lakes.prints_of(n, size)) for n in lakes.originals(size).values()}
    for rows in printed.iter_slices(_PER_BATCH):
        signs = chance.choice(np.array([-1, 1], np.float32), (len(rows), pool[0].shape[1]))
        signs[:, :2] = 1  # the framing and the time
        anchors = [
            (entries[n].anchors.astype(np.float32) if n in entries else pool[n % len(pool)] * own).tobytes()
            for n, own in zip(rows["id"].str.slice(1).cast(pl.Int64).to_list(), signs, strict=True)
        ]
        empty = pl.lit(b"", pl.Binary)
        duplicate_vectors.write_segments(
            lake, rows.with_columns(anchors=pl.Series(anchors), keypoints=empty, runs=empty)
        )
    index = printed.with_columns(blind=False, copies=pl.lit([], duplicate_index.SCHEMA["copies"])).sort("prints")
    assert duplicate_index.STORED.write(lake, duplicate_index.STORED.revision(lake), index)


@contextmanager
def records_on_demand(size):
    """Gives the captures whose records were asked for."""
    models, made = pickle.loads((settings.home() / "models.pickle").read_bytes()), set()

    def making(method):
        def call(store, key="", *arguments, **options):
            if (match := _CAPTURE.search(key)) and (number := int(match[1])) not in made:
                made.add(number)
                assert len(made) < _MOST_OPENED, "a step opens the captures one by one"
                for root in (store.root, untouched()):
                    if not (root / ledger.states(lakes.name_of(number))).exists():
                        models[lakes.kind_of(number)].clone_into(root, number, size)
            return method(store, key, *arguments, **options)

        return call

    with patch.multiple(LocalStore, **{name: making(getattr(LocalStore, name)) for name in ("read", "list", "entry")}):
        yield made
