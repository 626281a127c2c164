"""The catalog, and the assets that have one partition for each release, named PROGRAM@VERSION."""

from collections import Counter
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import dagster as dg
import polars as pl
from pydantic import Field

from egodata_assets import catalog as catalogs
from egodata_assets.core import settings
from egodata_assets.core.errors import some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import now
from egodata_assets.core.records.checks import Family
from egodata_assets.defs.masking import Mask
from egodata_assets.defs.reporting import check_result, check_spec, naming, page_link, partition_of, table
from egodata_assets.defs.reports import NIGHTLY
from egodata_assets.defs.resources import LakeResource
from egodata_assets.pipeline.run import user_programs
from egodata_assets.release import approval, proofs, recall, versions
from egodata_assets.release.build import ReleaseBuild, waivers_for
from egodata_assets.release.delivery import sealing
from egodata_assets.release.proofs import expectations, train_smoke
from egodata_assets.release.proofs.gates import LOADER_GATES
from egodata_assets.release.splits import leakage as leakage_gates
from egodata_assets.release.unverified import unverified_in
from egodata_assets.release.versions import ReleaseName

release_versions = dg.DynamicPartitionsDefinition(name="releases")
_ROWS_SHOWN = 200


class BuildConfig(dg.Config):
    where: dict[str, str] = Field(default={}, description="Take only the captures with these manifest values.")
    formats: list[str] = Field(default=["lerobot"], description="Of lerobot, groot, rlds, parquet and any plug-in's.")
    use: str | None = Field(
        default=None, description="research, commercial_train or publish. By default, the program's."
    )
    purpose: str = Field(default="main", description="The set: main, recovery, evaluator or diagnostic.")
    train_smoke: bool = Field(default=False, description="Also run a few steps of lerobot-train.")
    captures: list[str] = Field(default=[], description="Take only these, as a pilot does.")
    waive: list[str] = Field(default=[], description="Privacy checks that could not run, such as faces, to do without.")
    by: str = Field(default="", description="The person who waives them.")
    why: str | None = Field(default=None, description="The reason for a waiver.")


class ApprovalConfig(dg.Config):
    by: str = Field(description="The person who approves this version.")
    waive: list[str] = Field(default=[], description="Privacy checks that could not run, such as faces, to do without.")
    why: str | None = Field(default=None, description="The reason for a waiver.")


@dg.asset(deps=["episodes"], group_name="catalog", kinds={"polars", "parquet"}, freshness_policy=NIGHTLY)
def catalog(lake: LakeResource) -> dg.MaterializeResult[None]:
    """Each capture's verdict and eligibility, as Parquet snapshots. It recalls the releases that lost a right."""
    with lake.open_in_run() as opened:
        number, rows = catalogs.snapshot(opened)
        affected = recall.enforce(opened, user_programs())
    queue = catalogs.privacy_queue(rows)
    newest = rows.sort("judged_at", descending=True)
    held = newest.filter(pl.col("reason").is_not_null()).select("id", "disposition", why_and_what_to_do="reason")
    arrived = newest.filter(pl.col("arrived_at") > now() - timedelta(days=1))
    arrivals = (
        {"program": name, "verdicts": ", ".join(f"{n} {each}" for each, n in Counter(own["disposition"]).most_common())}
        for (name,), own in arrived.sort("program", "disposition").group_by("program", maintain_order=True)
    )
    result: dg.MaterializeResult[None] = dg.MaterializeResult(
        data_version=dg.DataVersion(str(number)),
        metadata={
            "dagster/row_count": len(rows),
            "arrived_in_the_last_day": table(arrivals),
            "held": table(held.head(_ROWS_SHOWN).iter_rows(named=True)),
            "held_with_contact_sheets": page_link("held"),
            **dict(rows["disposition"].value_counts().sort("disposition").iter_rows()),
            "ineligible": len(rows) - int(rows["eligible"].sum()),
            "privacy_queue": table(queue.head(_ROWS_SHOWN).iter_rows(named=True)),
            "releases_that_lost_a_right": table(
                {"release": str(name), "state": release.state, "captures": some_of(lost)}
                for name, (release, lost) in affected.items()
            ),
            "review": dg.MetadataValue.url(settings.review_url()),
            "annotation_approval": table(rows["annotation"].value_counts().sort("annotation").iter_rows(named=True)),
            "labels_to_review": int(rows["labels_to_review"].sum()),
            "open_disagreements": int(rows["disputes"].sum()),
        },
    )
    return Mask.of_catalog(rows, [*held["id"][:_ROWS_SHOWN], *queue["id"][:_ROWS_SHOWN]]).result(result)


def _spec(key: str, after: str, kind: str, description: str) -> dg.AssetSpec:
    return dg.AssetSpec(
        key, deps=[after], description=description, kinds={kind}, group_name="releases", partitions_def=release_versions
    )


@dg.multi_asset(
    name="build",
    specs=[
        _spec(
            "splits",
            "catalog",
            "polars",
            "The episodes that may be released, in train, validation and test by the program's claim.",
        ),
        _spec(
            "exports",
            "splits",
            "huggingface",
            "The release's folder: each format, with its schema, statistics and evidence.",
        ),
        _spec(
            "loader_proofs",
            "exports",
            "pytorch",
            "What each format's own loader returned, compared with the canonical episodes. It seals the folder.",
        ),
    ],
    check_specs=[
        check_spec(Family.LEAKAGE, "splits", naming(leakage_gates.GATES.declared), release_versions),
        check_spec(Family.TABLES, "exports", naming(expectations.GATES.declared), release_versions),
        check_spec(Family.LOADER, "loader_proofs", naming(LOADER_GATES), release_versions),
    ],
    can_subset=True,
)
def build_assets(context: dg.AssetExecutionContext, config: BuildConfig, lake: LakeResource) -> Iterator[Any]:
    selected = {key.to_user_string() for key in context.selected_asset_keys}
    selected |= {str(key.name) for key in context.selected_asset_check_keys}
    with lake.open_in_run() as opened:
        results = list(_build(opened, ReleaseName.parse(partition_of(context)), config, selected))
    yield from results


def _build(lake: Lake, name: ReleaseName, config: BuildConfig, selected: set[str]) -> Iterator[Any]:
    waivers = waivers_for(config.waive, config.by, config.why)
    build = ReleaseBuild(
        lake, user_programs(), name, config.where, config.formats, config.use, config.purpose, config.captures, waivers
    )
    if "splits" in selected:
        plan = build.planned.plan
        excluded = plan.excluded[:_ROWS_SHOWN]
        mask = Mask.of_catalog(catalogs.read(lake, ("id", "keys", "files")), (each.capture for each in excluded))
        yield dg.MaterializeResult(
            asset_key="splits",
            data_version=dg.DataVersion(plan.digest),
            metadata={
                **{f"{split}_episodes": len(episodes) for split, episodes in plan.by_split().items()},
                "claim": plan.claim,
                "near_duplicates": table(
                    {"captures": ", ".join(c.captures), "evidence": c.evidence} for c in plan.copies[:_ROWS_SHOWN]
                ),
                "excluded": table({"capture": e.capture, "reason": mask(e.reason)} for e in excluded),
            },
        )
    if Family.LEAKAGE in selected:
        leakage = build.planned.leakage if "splits" in selected else versions.load(lake, name).record.result.leakage
        yield check_result(Family.LEAKAGE, "splits", leakage)
    if not selected - {"splits", Family.LEAKAGE}:
        return
    if config.train_smoke and "exports" in selected:
        train_smoke.refuse_if_it_cannot_run(build.planned.plan.layout)
    record = build.export() if "exports" in selected else versions.load(lake, name).record
    version = dg.DataVersion(record.result.plan.digest)
    if "exports" in selected:
        yield dg.MaterializeResult(
            asset_key="exports",
            data_version=version,
            metadata={
                "path": dg.MetadataValue.path(lake.store.url(record.folder)),
                "digest": record.result.plan.digest,
                "size_bytes": sum(checksum.size_bytes for checksum in record.files.values()),
                "formats": table(
                    {"format": each.title, "episodes": each.episodes} for each in record.result.written.values()
                ),
            },
        )
    if Family.TABLES in selected:
        proofs.examine(lake, record, [proofs.TABLES])
        yield check_result(Family.TABLES, "exports", proofs.stored(lake, record)[proofs.TABLES].result.checks)
    if selected & {"loader_proofs", Family.LOADER}:
        proofs.examine(lake, record, proofs.possible(record.result, trains=config.train_smoke))
        card = lake.payload(sealing.seal(lake, name), sealing.CARD).read_text(encoding="utf-8")
        release = versions.load(lake, name)
        checks = [check for check in release.checks if check.family is Family.LOADER]
        if "loader_proofs" in selected:
            populations = dict.fromkeys((check.stream, check.population or check.message) for check in checks)
            history = record.result.history
            metadata = {
                "passed": not release.failures,
                "since": history.since or "It is the first version.",
                "changes": table({"level": str(each.level), "change": each.what} for each in history.changes),
                "unverified": table(unverified_in(release)),
                "acceptance": page_link(f"releases/{name}"),
                "proven": table({"export": of, "on": population} for of, population in populations),
                "card": dg.MetadataValue.md(card),
            }
            yield dg.MaterializeResult(asset_key="loader_proofs", data_version=version, metadata=metadata)  # type: ignore[arg-type]
        if Family.LOADER in selected:
            yield check_result(Family.LOADER, "loader_proofs", checks)


@dg.asset(deps=["loader_proofs"], partitions_def=release_versions, group_name="releases", kinds={"json"})
def releases(
    context: dg.AssetExecutionContext, config: ApprovalConfig, lake: LakeResource
) -> dg.MaterializeResult[None]:
    """A version that a named person approved. Failed proofs, changed files, rights and privacy can refuse that."""
    with lake.open_in_run() as opened:
        approved = approval.approve(
            opened, ReleaseName.parse(partition_of(context)), config.by, config.waive, config.why
        )
        path = opened.store.url(approved.release)
    metadata = {
        "by": approved.by,
        "at": approved.at.isoformat(),
        "waived": ", ".join(approved.waived) or "nothing",
        "digest": approved.digest,
        "path": dg.MetadataValue.path(path),
    }
    return dg.MaterializeResult(data_version=dg.DataVersion(approved.digest), metadata=metadata)  # type: ignore[arg-type]
