"""The lake: a local folder or an S3 prefix, in which everything is written once."""

from egodata_assets.core.lake.lake import Lake, open_lake
from egodata_assets.core.lake.ranged import RangedFile, StoredFile
from egodata_assets.core.lake.steps import Derived, Step
from egodata_assets.core.lake.store import Entry, Store, open_store

__all__ = ["Derived", "Entry", "Lake", "RangedFile", "Step", "Store", "StoredFile", "open_lake", "open_store"]
