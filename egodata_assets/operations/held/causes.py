"""Groups the captures that cannot be released by cause, from the catalog alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import polars as pl

from egodata_assets.core.programs.spec import Program, Thresholds
from egodata_assets.core.records.checks import Disposition
from egodata_assets.core.records.privacy import Status
from egodata_assets.core.records.reviews import Verdict
from egodata_assets.pipeline import review_sample
from egodata_assets.pipeline.run import user_programs
from egodata_assets.pipeline.staleness import Backlog
from egodata_assets.stages import all_gates

CHECK = "check:"  # before the name of the check that holds a capture
RUN, RIGHTS, REFUSED, COPY, UNCHECKED, PRIVACY, REVIEW, SETTLED = (
    "run", "rights", "refused", "copy", "unchecked", "privacy", "review", "settled",
)  # fmt: skip

type Section = Literal["held", "blocked", "settled"]

_OTHERS: dict[str, tuple[Section, str, str]] = {
    RIGHTS: ("blocked", "Rights not granted", "Nobody has granted all the rights that a release needs."),
    REFUSED: (
        "blocked",
        "Rights refused or ended",
        "A right was refused or withdrawn, or has expired. Each is decided by itself, and only with new consent.",
    ),
    COPY: (
        "blocked",
        "Tied to another capture",
        "It shares footage or a name with a capture that a person restricted, and that decision holds for it too.",
    ),
    UNCHECKED: (
        "blocked",
        "Privacy not checked",
        "Nothing could look for what its program hides, so its pictures are neither shown nor released.",
    ),
    PRIVACY: ("blocked", "Privacy to review", "A person must watch the redacted clip before it is released."),
    REVIEW: ("blocked", "Waits for a review", "Some of its episodes stay out of releases until a reviewer decides."),
    RUN: ("blocked", "Waits for a run", "Something has changed since it was judged, or it has not been judged yet."),
    SETTLED: ("settled", "Settled", "A person let it pass, rejected it, asked for it again or waived a check."),
}


@dataclass(frozen=True)
class Cause:
    """One reason for which captures wait."""

    id: str
    section: Section
    title: str
    about: str


def describe(cause: str, programs: Sequence[Program] = ()) -> Cause:
    """Return a cause's title and what it means. A check is explained by its rule, with the limits of `programs`."""
    if cause in _OTHERS:
        return Cause(cause, *_OTHERS[cause])
    if cause == CHECK + "duplicate":
        return Cause(cause, "settled", "Duplicates", "The lake has the same files under another name.")
    name = cause.removeprefix(CHECK)
    rule = next((f"The rule: {gate.rule}" for gate in all_gates() if gate.name == name), "")
    for key in (key for key in Thresholds.model_fields if f"`{key}`" in rule):
        limits = [getattr(program.thresholds, key) for program in programs]
        if limits and isinstance(limits[0], int | float) and len(set(limits)) == 1:
            rule = rule.replace(f"`{key}`", f"`{key}` (now {limits[0]:g})", 1)
    return Cause(cause, "held", name.replace("_", " ").capitalize(), rule)


def by_cause(backlog: Backlog) -> dict[str, pl.DataFrame]:
    """Return each cause's captures, newest first, as `id` and `state`. A capture may have several causes.

    The largest groups of held captures come first, and then the other causes in a fixed order.
    """
    holds = pl.col("disposition").is_in([str(each) for each in Disposition if each.holds])
    worst = pl.col("holding").list.first()
    is_given_up = pl.col("settled").list.contains(worst) & pl.col("disposition").is_in(["reject", "repeat"])
    conditions = _conditions(backlog, ~holds & (pl.col("episodes") > 0))
    rows = backlog.table.select(
        "id", "state", "arrived_at", check=pl.when(holds & ~is_given_up).then(worst), **conditions
    ).sort("arrived_at", "id", descending=[True, False], nulls_last=True)
    held = rows.drop_nulls("check").partition_by("check", as_dict=True).items()
    groups = {f"{CHECK}{name}": group for (name,), group in sorted(held, key=lambda pair: (-len(pair[1]), pair[0]))}
    groups |= {cause: rows.filter(cause) for cause in _OTHERS}
    groups = {cause: group.select("id", "state") for cause, group in groups.items()}
    unjudged = pl.DataFrame({"id": list(backlog.stale)}, {"id": pl.String}).join(rows, "id", "anti")
    groups[RUN] = pl.concat([unjudged.with_columns(state=pl.lit(0, pl.Int64)), groups[RUN]])
    return {cause: group for cause, group in groups.items() if len(group)}


def _conditions(backlog: Backlog, has_episodes: pl.Expr) -> dict[str, pl.Expr]:
    def says(words: str) -> pl.Expr:
        return pl.col("blockers").list.join("\n").str.contains(words)

    def has_verdict(verdict: Verdict) -> pl.Expr:
        return pl.col("episode_rows").list.eval(pl.element().struct.field("review") == str(verdict)).list.any()

    programs, privacy = user_programs(), pl.col("privacy")
    names: list[str] = [] if backlog.program_faults else backlog.table["program"].unique().to_list()
    policies = {name: program.review for name in names if (program := programs.find(name))}
    reviews_all = [name for name, policy in policies.items() if policy.required == "all"]
    blocks_disputes = [name for name, policy in policies.items() if policy.disagreement == "block"]
    sampled = [
        pick.capture
        for name, policy in policies.items()
        if policy.required == "sample"
        for pick in review_sample.draw(backlog.table.filter(program=name), policy)
        if pick.is_sampled and pick.verdict is Verdict.UNVERIFIED
    ]
    lacks_rights = says("the rights? to |its source ")
    # A grant to a whole group would lift a no that somebody gave, so such captures are kept apart.
    has_a_no = (pl.col("withdrawn").list.len() > 0) | says("granted until|withdrawn|says no|its source ")
    return {
        RIGHTS: has_episodes & lacks_rights & ~has_a_no,
        REFUSED: has_episodes & lacks_rights & has_a_no,
        COPY: has_episodes & says("egodata detach "),
        UNCHECKED: has_episodes & (privacy == str(Status.UNVERIFIED)),
        PRIVACY: has_episodes & (privacy == str(Status.NEEDS_REVIEW)),
        REVIEW: has_verdict(Verdict.NEEDS_REVIEW)
        | (pl.col("program").is_in(reviews_all) & has_verdict(Verdict.UNVERIFIED))
        | pl.col("id").is_in(sampled)
        | (pl.col("program").is_in(blocks_disputes) & (pl.col("disputes") > 0)),
        RUN: pl.col("id").is_in(list(backlog.stale)),
        SETTLED: (pl.col("settled").list.len() > 0) | (privacy == str(Status.WAIVED)),
    }
