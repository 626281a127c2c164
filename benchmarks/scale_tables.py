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
from functools import lru_cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl

from benchmarks import scale_lakes as lakes
from egodata_assets import catalog
from egodata_assets.capture import attribution, ledger
from egodata_assets.core import settings
from egodata_assets.core.lake import open_lake
from egodata_assets.core.lake.local import LocalStore
from egodata_assets.core.lake.tables import as_parquet
from egodata_assets.core.records.base import digest_of
from egodata_assets.curation import duplicate_index, duplicate_vectors, duplicates
from egodata_assets.release.candidates import table as candidates
from egodata_assets.release.pseudonyms import Pseudonyms

_TEMPLATES = {"plain": 0, "labelled": 1, "truncated": 7, "unlicensed": 13}  # the number of a capture of each kind
_REAL_ENTRIES, _PER_BATCH, _MOST_OPENED = 2000, 20_000, 5000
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

    def table(self, real, schema):
        """`real` has the rows of the captures with records, which their clones must equal."""
        templates = {}
        for kind, number in _TEMPLATES.items():
            text = real.filter(id=lakes.name_of(number)).write_ndjson().replace("{", "{{").replace("}", "}}")
            for slot, own in enumerate(self.own_texts(number)):
                text = text.replace(own, f"{{{slot}}}")
            templates[kind] = text.format

        def batch(first):
            numbers = range(first, min(first + _PER_BATCH, self.size))
            lines = "".join(templates[lakes.kind_of(number)](*self.own_texts(number)) for number in numbers)
            # Through Parquet, which keeps equal texts once.
            return pl.read_parquet(as_parquet(pl.read_ndjson(lines.encode(), schema=schema)))

        table = pl.concat(map(batch, range(0, self.size, _PER_BATCH)))
        assert _comparable(table.join(real, "id", "semi")).equals(_comparable(real))
        return table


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
        wanted = candidates.state_keys(rows)
        facts = candidates.Candidates(lake, rows["id", "state"], wanted).columns(rows["id"], *candidates.SCHEMA)
        lake.purge(catalog.SNAPSHOTS)
        assert candidates.STORED.write(lake, candidates.STORED.revision(lake), cloner.table(facts, candidates.SCHEMA))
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
    for rows in printed.iter_slices(10 * _PER_BATCH):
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
