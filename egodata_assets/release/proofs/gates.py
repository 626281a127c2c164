"""Every gate that a proof judges."""

from typing import Any

from egodata_assets.core.gates import Gate
from egodata_assets.release.proofs import croissant, train_smoke, trial

LOADER_GATES: list[Gate[Any]] = [*trial.GATES.declared, *croissant.GATES.declared, *train_smoke.GATES.declared]
