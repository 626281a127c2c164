"""What `make scale` measures on a lake of tables. Each step has a process of its own, and checks its answer.

python -m benchmarks.scale_table_steps STEP CAPTURES
"""

import json
import sys
import time
from contextlib import nullcontext

from benchmarks import scale_steps
from benchmarks.scale_steps import FIGURES, measured
from egodata_assets.core import settings
from egodata_assets.core.runtime import collect_garbage_less_often

CHANGED = 10


def generate(size):
    from benchmarks import scale_tables

    scale_tables.generate(size)


def _plan(lake, size, version):
    from egodata_assets.pipeline.run import user_programs
    from egodata_assets.release.plan import make_plan

    with measured():
        planned = make_plan(lake, user_programs(), "ego", version, {}, {"lerobot": 1})
    scale_steps.check_plan(planned, size)
    return planned


def plan(size):
    """It then records its splits and stores its tables, as a build does, and leaves an approved version."""
    from benchmarks.scale_lakes import approve_without_exports
    from egodata_assets.core.lake import open_lake
    from egodata_assets.release import plan_tables
    from egodata_assets.release.splits.assignment import record_assignments

    with open_lake() as lake:
        planned, began_s = _plan(lake, size, "1.0.0"), time.perf_counter()
        plan_tables.stored(lake, planned.plan)
        record_assignments(lake, "ego", "1.0.0", planned.assignment)
        FIGURES["storing_s"] = time.perf_counter() - began_s
        (settings.home() / "digest").write_text(planned.plan.digest)
        approve_without_exports(lake, planned)


def evidence(size):
    """As the first report on that version leaves it, but cloned from one capture's."""
    from unittest.mock import patch

    import polars as pl

    from egodata_assets import catalog
    from egodata_assets.core.lake import open_lake
    from egodata_assets.release import versions
    from egodata_assets.reports import capture_evidence

    def cloned(lake, captures, events, gathered=capture_evidence._gathered):
        row = gathered(lake, captures.head(1), events).drop(captures.columns).with_columns(is_traceable=pl.lit(True))
        return captures.join(row, how="cross").select(*capture_evidence.SCHEMA)

    with open_lake() as lake, patch.object(capture_evidence, "_gathered", cloned):
        made = versions.load(lake, versions.ReleaseName("ego", "1.0.0")).record.result.plan
        assert (
            len(capture_evidence.evidence_on(lake, made, (), catalog.read(lake, ("id", "state")))) == size * 98 // 100
        )


def next_plan(size):
    """It must keep every split of the first."""
    from egodata_assets.core.lake import open_lake

    with open_lake() as lake:
        planned = _plan(lake, size, "1.0.1")
    assert planned.assignment.new.is_empty()
    assert planned.plan.digest == (settings.home() / "digest").read_text()


def catalog_update(size):
    """Of a few captures that were judged again."""
    from benchmarks.scale_lakes import name_of
    from egodata_assets import catalog
    from egodata_assets.capture import ledger
    from egodata_assets.core.lake import open_lake
    from egodata_assets.release.facts import table as facts

    with open_lake() as lake:
        for capture in map(name_of, range(CHANGED)):
            lake.append(ledger.states(capture), ledger.current_state(lake, capture)[1])
            lake.mark("changed", capture)
        with measured():
            catalog.update(lake)
            facts.refresh(lake)
        assert catalog.read(lake, ("id", "state"))["state"].sum() == size + size // 10 + CHANGED


def reports(size):
    with scale_steps.dagster() as (_, run), measured():
        events = run("refresh_reports").asset_materializations_for_node("report")
    scale_steps.check_reports(events, size)
    (acceptance,) = (each.metadata for each in events if each.asset_key.to_user_string() == "acceptance")
    assert [row.data["release"] for row in acceptance["answers"].records] == ["ego@1.0.0"] * 6


def status(size):
    assert f"{size:,} captures: {size * 99 // 100:,} accept, {size // 100:,} repeat." in scale_steps.command("status")


if __name__ == "__main__":
    collect_garbage_less_often()
    step, size = sys.argv[1], int(sys.argv[2])
    on_demand = nullcontext()
    if step != "generate" and "://" not in settings.lake_location():
        from benchmarks.scale_tables import records_on_demand

        on_demand = records_on_demand(size)
    with on_demand:
        globals()[step](size)
    print(json.dumps(FIGURES))
