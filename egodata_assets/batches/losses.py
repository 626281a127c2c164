"""A loss that ignores masked targets."""

from collections.abc import Callable

import torch


def masked_loss(
    loss: Callable[..., torch.Tensor], prediction: torch.Tensor, target: torch.Tensor, valid: torch.Tensor
) -> torch.Tensor:
    """Return the mean of a `torch.nn.functional` loss over the valid targets, or 0 if there are none."""
    valid = valid.expand_as(target)
    # Masking the result alone would let a NaN in a masked target into the gradient.
    losses = loss(prediction, target.masked_fill(~valid, 0), reduction="none")
    return losses.masked_fill(~valid, 0).sum() / valid.sum().clamp(min=1)
