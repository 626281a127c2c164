"""Picks a step's name among given terms with the image-text model, which abstains when it is unsure."""

from collections.abc import Sequence
from functools import cached_property

from pydantic import JsonValue
from scipy.special import softmax

from egodata_assets.core.models.builtin import SIGLIP
from egodata_assets.core.models.image_text import Vectors, image_text_model
from egodata_assets.core.models.registry import NoModelError, find_model
from egodata_assets.core.records.privacy import Model
from egodata_assets.labels.steps.naming import CannotAskError, Pictures, StepName

_TEMPLATE = "this is a photo of how to {}."
MIN_SHARE = 0.85  # of the probability among the terms
MIN_LOG_ODDS = -3.0  # that the best term fits at all, since among wrong terms one still wins


class TermPicker:
    """SigLIP as a namer. It sees each picture by itself, so it tells objects and scenes apart, and not directions."""

    def __init__(self) -> None:
        self._texts: dict[tuple[str, ...], Vectors] = {}

    @cached_property
    def _model(self) -> Model:
        try:
            return find_model(SIGLIP.name).model
        except NoModelError as error:
            raise CannotAskError(f"Terms cannot be picked: {error}.") from None

    @property
    def title(self) -> str:
        """Return the model's name."""
        return self._model.name

    @property
    def identity(self) -> JsonValue:
        """Return the model's hash and the settings."""
        return [self._model.sha256, _TEMPLATE, MIN_SHARE, MIN_LOG_ODDS]

    def log_odds(self, pictures: Pictures, terms: Sequence[str]) -> Vectors:
        """Return how well each term fits the pictures, on average."""
        try:
            model = image_text_model()
        except NoModelError as error:
            raise CannotAskError(f"Terms cannot be picked: {error}.") from None
        if (key := tuple(terms)) not in self._texts:
            self._texts[key] = model.embed_texts(_TEMPLATE.format(term.replace("_", " ")) for term in terms)
        odds: Vectors = model.logits(model.embed_pictures(pictures), self._texts[key]).mean(axis=0)
        return odds

    def name(self, pictures: Pictures, terms: Sequence[str]) -> StepName:
        """Return the term that fits best, with its share of the probability, or no text if the model is unsure."""
        return self.pick(self.log_odds(pictures, terms), terms)

    def pick(self, odds: Vectors, terms: Sequence[str]) -> StepName:
        """Return the name that the terms' log-odds give."""
        share = float(softmax(odds).max())
        is_sure = share >= MIN_SHARE and odds.max() >= MIN_LOG_ODDS
        return StepName(text=terms[int(odds.argmax())] if is_sure else "", confidence=round(share, 3), model=self.title)
