"""Selects the episodes that go into a release, by their outcome, reviews and labels."""

from collections.abc import Iterator, Mapping

import polars as pl

from egodata_assets import catalog
from egodata_assets.core.errors import counted, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Program
from egodata_assets.core.records.release import Purpose
from egodata_assets.core.records.reviews import Verdict
from egodata_assets.core.records.row_tables import positions_in
from egodata_assets.core.records.state import DROPPED, Course
from egodata_assets.pipeline import review_sample
from egodata_assets.pipeline.where import Matches
from egodata_assets.release.errors import ReleaseBlockedError
from egodata_assets.release.exclusions import Exclusions
from egodata_assets.release.facts.schema import DETAILS
from egodata_assets.release.facts.table import Facts
from egodata_assets.release.selection import Selection

_EPISODE = ("capture", "episode")
_GONE = "its capture has been cut again since it was selected. Select the new episodes."


def matching_episodes(
    facts: Facts, captures: pl.DataFrame, named: Matches, excluded: Exclusions, *, is_exact: bool
) -> Selection:
    """Return the episodes of eligible captures, or only those that are `named` where a capture is among these.

    What a fault, a privacy cut or a person has left out is listed. A filter cannot match what a fault left out, so
    that stays listed unless `is_exact` says that a person named the episodes.
    """
    parts = _unnested(facts.columns(captures["id"], "episodes"), "episodes")
    texts = parts["details"].unique()
    details = texts.str.json_decode(pl.Struct(DETAILS)).struct.unnest()
    parts = parts.with_columns(details=positions_in(texts, parts["details"]))
    parts = parts.with_columns(episode=details["part_of"].gather(parts["details"]).fill_null(parts["id"]))
    left_out = _unnested(captures, "left_out")
    if named:
        pairs = [(capture, episode, True) for capture, ids in named.items() for episode in sorted(ids or ())]
        chosen = pl.DataFrame(pairs, {**dict.fromkeys(_EPISODE, pl.String), "is_named": pl.Boolean}, orient="row")
        if is_exact:
            gone = chosen.join(parts, _EPISODE, "anti").join(left_out, _EPISODE, "anti")
            excluded.add_episodes(gone.filter(pl.col("capture").is_in(captures["id"].implode())), "gone", pl.lit(_GONE))
        matches = pl.col("is_named").fill_null(False) | ~pl.col("capture").is_in(list(named))
        parts = parts.join(chosen, _EPISODE, "left", maintain_order="left").filter(matches).drop("is_named")
        left_out = left_out.join(chosen, _EPISODE, "left", maintain_order="left")
        left_out = left_out.filter(matches if is_exact else matches | (pl.col("check") != DROPPED))
    code = pl.when(check=DROPPED).then(pl.lit(DROPPED)).otherwise(pl.lit("fault"))
    excluded.add_episodes(left_out, code, pl.col("reason"))
    return Selection(facts, parts, details)


def select_episodes(
    selection: Selection, captures: pl.DataFrame, program: Program, purpose: Purpose, excluded: Exclusions
) -> Selection:
    """Return the episodes that the program wants for this set. Those that are alike are judged once."""
    cases = selection.episodes.select(*_EPISODE, "details")
    cases = cases.hstack(captures["may_annotate", "has_actions"][positions_in(captures["id"], cases["capture"])])
    cases = cases.with_columns(_label_filters(selection, program))
    traits = [name for name in cases.columns if name not in _EPISODE]
    distinct = cases.select(traits).unique()
    of_details = selection.details["course", "review", "review_reason"][distinct["details"]]
    described = distinct.drop("details").hstack(of_details)
    reasons = {
        case: why
        for case in described.unique().iter_rows()
        if (why := next(_exclusion_reasons(program, purpose, *case), None))
    }
    if not reasons:
        return selection
    whys = pl.DataFrame(
        [reasons.get(case, (None, None)) for case in described.iter_rows()],
        dict.fromkeys(("code", "why"), pl.String),
        orient="row",
    )
    cases = cases.join(distinct.hstack(whys), traits, "left", nulls_equal=True, maintain_order="left")
    unwanted = cases.drop_nulls("code").unique(_EPISODE, maintain_order=True)
    excluded.add_episodes(unwanted, pl.col("code"), pl.col("why"))
    return selection.only(cases["code"].is_null())


def _unnested(captures: pl.DataFrame, column: str) -> pl.DataFrame:
    """Return a row for each item of a column of lists, with the id of its `capture`."""
    return captures.select(column, capture="id").explode(column, empty_as_null=False, keep_nulls=False).unnest(column)


def _label_filters(selection: Selection, program: Program) -> list[pl.Series | pl.Expr]:
    """Return for each part its first label under `labels.without`, and whether it lacks those under `only_with`."""
    policy = program.labels
    if not (policy.only_with or policy.without):
        return [pl.lit(None, pl.String).alias("unwanted"), pl.lit(False).alias("lacks_label")]
    title = pl.col("title")
    found = (
        _unnested(selection.columns("titles"), "titles")
        .group_by(_EPISODE)
        .agg(unwanted=title.filter(title.is_in(policy.without)).min(), has=title.is_in(policy.only_with).any())
    )
    found = selection.episodes.select(_EPISODE).join(found, _EPISODE, "left", maintain_order="left")
    return [found["unwanted"], (~found["has"].fill_null(False) & bool(policy.only_with)).alias("lacks_label")]


def _exclusion_reasons(
    program: Program,
    purpose: Purpose,
    may_annotate: bool,
    has_actions: bool,
    unwanted_label: str | None,
    lacks_label: bool,
    course: Course,
    review: str,
    review_reason: str | None,
) -> Iterator[tuple[str, str]]:
    """Yield a code and a message for each reason to exclude an episode."""
    verdict = Verdict(review)
    if purpose not in (route := program.route(course, has_actions)):
        what = {"failure": "it is a failure", "recovered": "it has a recovery or a takeover"}.get(
            course, f"its outcome is {course}"
        )
        where = f"Build it with --for {route[-1]}, or give" if route else "Give"
        yield (
            "routed",
            f"{what}, which is not routed to the {purpose} set. "
            f"{where} the program `routes: {{{course}: [{purpose}]}}`.",
        )
    if verdict.bars:
        yield review, f"{review_reason}."
    if program.review.required != "none" and verdict is not Verdict.APPROVED and not may_annotate:
        yield "unreviewed", "the program requires a review, and that needs the right to annotate."
    if program.review.required == "all" and verdict is not Verdict.APPROVED:
        yield "unreviewed", "the program requires a review of it. Run `egodata review`."
    if unwanted_label is not None:
        yield "filtered", f"it has the label “{unwanted_label}”, which is under the program's `labels.without`."
    if lacks_label:
        yield "filtered", "it has none of the labels under the program's `labels.only_with`."


def check_reviews_complete(lake: Lake, program: Program, disputes: Mapping[str, int], episodes: pl.Series) -> None:
    """Raise `ReleaseBlockedError` if the program blocks on a capture's open disputes, or on an unreviewed sample."""
    disputed = [f"{capture} ({count})" for capture, count in disputes.items() if count]
    if disputed and program.review.disagreement == "block":
        raise ReleaseBlockedError(f"annotators disagree in {some_of(disputed)}. Resolve that in `egodata review`.")
    if program.review.required == "sample":
        table = catalog.read(lake, ("id", "program", "eligible", "rights", "keys", "episode_rows"))
        sources = (table.filter(pl.col("program") == name) for name in dict.fromkeys((program.name, *program.draws_on)))
        sample = pl.concat(review_sample.sample_table(rows, program.review).sort(_EPISODE) for rows in sources)
        is_due = pl.col("is_sampled") & (pl.col("verdict") == Verdict.UNVERIFIED)
        if unreviewed := sample.filter(is_due, pl.col("episode").is_in(episodes.implode()))["episode"].to_list():
            raise ReleaseBlockedError(
                f"the review of {counted(len(unreviewed), 'sampled episode')} is not done: {some_of(unreviewed)}. "
                "Run `egodata review`."
            )
