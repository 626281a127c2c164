"""Stores a plan's captures, episodes and exclusions as Parquet beside the version's record, which names them.

They lie outside the release's folder, since they have the lake's own ids.
"""

import re
import uuid
from typing import Any

from egodata_assets.core.lake import Lake
from egodata_assets.core.lake.tables import write_table
from egodata_assets.core.records.release import Plan
from egodata_assets.core.records.rows import Rows

TABLES = ("captures", "episodes", "excluded")
KEY = re.compile(rf"export/[^/]+/[^/]+/(?P<table>{'|'.join(TABLES)})-[0-9a-f]{{16}}\.parquet")


def stored(lake: Lake, plan: Plan) -> Plan:
    """Write the tables that are not yet stored, and return the plan that refers to them."""

    def store(name: str) -> Rows[Any]:
        rows: Rows[Any] = getattr(plan, name)
        if rows.key or not rows:
            return rows
        key = f"export/{plan.program}/{plan.version}/{name}-{uuid.uuid4().hex[:16]}.parquet"
        write_table(lake, key, rows.table)
        return Rows.in_table(rows.model, rows.table, key)

    return plan.model_copy(update={name: store(name) for name in TABLES})


def keys_of(plan: Plan) -> set[str]:
    """Return the keys of a plan's tables. An older release has its rows in its record."""
    return {key for name in TABLES if (key := getattr(plan, name).key)}
