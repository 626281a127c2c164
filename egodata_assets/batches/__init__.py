"""PyTorch training examples from a release, read through LeRobot's loader."""

from egodata_assets.batches.examples import Example, Examples
from egodata_assets.batches.losses import masked_loss
from egodata_assets.batches.recipe import (
    VLA,
    Augmentation,
    Evaluator,
    Inputs,
    Normalization,
    Ontology,
    Padding,
    Recipe,
    Resize,
    Window,
    WorldModel,
)

__all__ = [
    "VLA",
    "Augmentation",
    "Evaluator",
    "Example",
    "Examples",
    "Inputs",
    "Normalization",
    "Ontology",
    "Padding",
    "Recipe",
    "Resize",
    "Window",
    "WorldModel",
    "masked_loss",
]
