"""Members of a split written one by one, and their assignment as dictionaries."""

from dataclasses import dataclass
from types import SimpleNamespace

import polars as pl

from egodata_assets.core.records.manifest import person_key
from egodata_assets.release.splits import assignment, leakage
from egodata_assets.release.splits.members import Members


@dataclass(frozen=True)
class Member:
    name: str
    keys: dict
    frames: int
    shared_values: tuple = ()
    relatives: tuple = ()
    copies: tuple = ()
    provenance_kind: str | None = None
    is_real: bool = True


def as_tables(members):
    def table(columns, rows_of):
        rows = [(member.name, *row) for member in members for row in rows_of(member)]
        return pl.DataFrame(rows, dict.fromkeys(("member", *columns), pl.String), orient="row")

    schema = {
        "member": pl.String,
        "capture": pl.String,
        "frames": pl.Int64,
        "made_by": pl.String,
        "is_real": pl.Boolean,
    }
    rows = [(m.name, m.name, m.frames, m.provenance_kind and str(m.provenance_kind), m.is_real) for m in members]
    return Members(
        table=pl.DataFrame(rows, schema, orient="row"),
        partial_keys=table(["key"], lambda _: ()),
        keys=table(["key", "value"], lambda m: [(key, person_key(v)) for key, own in m.keys.items() for v in own]),
        shared_values=table(["key", "value"], lambda m: m.shared_values),
        capture_values=table(["key", "value"], lambda _: ()),
        episodes=table(["value"], lambda _: ()),
        relatives=table(["value"], lambda m: zip(m.relatives, strict=True)),
        copies=table(["value"], lambda m: zip(m.copies, strict=True)),
        ancestry=table(["value"], lambda _: ()),
    )


def assign(members, claim, earlier=None):
    earlier = assignment.NO_ASSIGNMENTS if earlier is None else earlier
    made = assignment.assign(as_tables(members), claim, earlier, pl.Series(dtype=pl.String))
    return SimpleNamespace(**vars(made), splits=dict(made.table["member", "split"].iter_rows()))


def leakage_context(members, splits, *arguments, **options):
    assigned = pl.DataFrame([list(splits), [*map(str, splits.values())]], dict.fromkeys(("member", "split"), pl.String))
    return leakage.LeakageContext(as_tables(members), assigned, *arguments, **options)
