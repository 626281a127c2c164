"""A loss to which masked targets add nothing."""

from collections.abc import Callable

import torch


def masked_loss(
    loss: Callable[..., torch.Tensor], prediction: torch.Tensor, target: torch.Tensor, valid: torch.Tensor
) -> torch.Tensor:
    """The mean of a `torch.nn.functional` loss over the valid targets, and 0 if there are none."""
    valid = valid.expand_as(target)
    # Masking the result alone would let a NaN in a masked target into the gradient.
    each = loss(prediction, target.masked_fill(~valid, 0), reduction="none")
    return each.masked_fill(~valid, 0).sum() / valid.sum().clamp(min=1)
