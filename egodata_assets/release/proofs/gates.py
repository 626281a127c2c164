"""Lists the gates of the loader, Croissant and training proofs."""

from typing import Any

from egodata_assets.core.gates import Gate
from egodata_assets.release.proofs import croissant, loader_checks, train_smoke

LOADER_GATES: list[Gate[Any]] = [*loader_checks.GATES.declared, *croissant.GATES.declared, *train_smoke.GATES.declared]
