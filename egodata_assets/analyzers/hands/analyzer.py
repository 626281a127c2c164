"""The `hands` analyzer."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from egodata_assets.analyzers.base import Analyzer, Frame, Row
from egodata_assets.analyzers.hands.columns import SIDES, columns_of
from egodata_assets.analyzers.hands.networks import Crop, HandNetworks
from egodata_assets.core.models.registry import HAND_LANDMARKS, PALMS


class Hands(Analyzer):
    """Estimates 21 points of each of the wearer's hands, in pixels and in metres."""

    name, version = "hands", 1
    columns = {column: pa.float32() for side in SIDES for column in columns_of(side)}
    max_side, models, hindsight = 960, (PALMS, HAND_LANDMARKS), True

    def start(self) -> None:
        """Load the models."""
        self._networks = HandNetworks(*(self.local_models[spec.name].path for spec in self.models))

    def process(self, frame: Frame) -> Iterator[Row]:
        """Yield the frame's row, with the surest hand of each side."""
        (width, height), row = self.size, dict[str, float]()
        palms = self._networks.palms(frame.pixels, Crop((width - 1) / 2, (height - 1) / 2, max(self.size)), 0.4)
        hands = [self._networks.hand(frame.pixels, crop) for _, crop in palms[:2]]
        for hand in sorted((hand for hand in hands if hand.presence >= 0.5), key=lambda hand: hand.presence):
            pixels = (hand.pixels + 0.5) * np.divide(self.camera.picture.upright_size, self.size) - 0.5
            values = [hand.presence, *pixels.ravel().tolist(), *hand.joints_m.ravel().tolist()]
            row.update(zip(columns_of(SIDES[hand.rightness > 0.5]), values, strict=True))
        yield row
