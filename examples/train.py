"""Trains a tiny model on a release: python examples/train.py RELEASE vla|world|evaluator"""

import argparse
import itertools
import sys
import zlib

import torch
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader

from egodata_assets import batches
from egodata_assets.batches import Window, masked_loss
from egodata_assets.core.errors import EgodataError

OBJECTIVES = {
    "vla": batches.VLA(chunk_s=0.2),
    "world": batches.WorldModel(future=Window(seconds=0.2, every_s=0.2)),
    # Assumes that whoever marked one such moment in an episode marked them all.
    "evaluator": batches.Evaluator(
        horizon_s=0.4, takeovers_complete="where_labelled", onsets_complete="where_labelled"
    ),
}
HIDDEN, WORDS = 64, 32


def recipe_for(objective):
    return batches.Recipe(
        version="tiny-1",
        objective=OBJECTIVES[objective],
        inputs=batches.Inputs(history=Window(seconds=0.4, every_s=0.2)),
        rounding="nearest",
        resize=batches.Resize(width=16, height=12),
        augmentation=batches.Augmentation(seed=0),
    )


class Tiny(nn.Module):
    """One hidden layer over every input and its mask, and a head for each target."""

    def __init__(self, examples, batch):
        super().__init__()
        self.classes = len(examples.commands()) if "action.commands" in batch["context"] | batch["target"] else 0
        self.body = nn.Sequential(nn.Linear(self.flat_inputs(batch).shape[1], HIDDEN), nn.LayerNorm(HIDDEN), nn.GELU())
        self.shapes = {
            key: (self.classes, *target.shape[1:]) if key == "action.commands" else target.shape[1:]
            for key, target in batch["target"].items()
        }
        self.heads = nn.ModuleList(nn.Linear(HIDDEN, torch.Size(shape).numel()) for shape in self.shapes.values())

    def flat_inputs(self, batch):
        columns = []
        for group in ("observation", "context"):
            for key, value in batch[group].items():
                valid = batch["validity"][group][key]
                if key == "instruction":
                    value = torch.stack([bag_of_words(text) for text in value])
                elif key == "action.commands":
                    value = functional.one_hot(value, self.classes) * valid[..., None]
                columns += [each.reshape(len(each), -1).float() for each in (value, valid)]
        return torch.cat(columns, dim=1)

    def forward(self, batch):
        hidden = self.body(self.flat_inputs(batch))
        heads = zip(self.shapes.items(), self.heads, strict=True)
        return {key: head(hidden).reshape(len(hidden), *shape) for (key, shape), head in heads}


def bag_of_words(text):
    words = torch.tensor([zlib.crc32(word.encode()) % WORDS for word in text.lower().split()], dtype=torch.int64)
    return torch.bincount(words, minlength=WORDS)


def loss_of(model, batch):
    losses = dict.fromkeys(("success", "failure_onset", "intervention"), functional.binary_cross_entropy_with_logits)
    losses["action.commands"] = functional.cross_entropy
    return sum(
        masked_loss(losses.get(key, functional.mse_loss), guess, batch["target"][key], batch["validity"]["target"][key])
        for key, guess in model(batch).items()
    )


def passes(examples, loader):
    for epoch in itertools.count():
        examples.set_epoch(epoch)
        yield from loader


def train(release, objective, steps, batch_size, workers):
    torch.manual_seed(0)
    examples = batches.Examples(release, recipe_for(objective))
    probe = next(iter(DataLoader(examples, batch_size=32, shuffle=True)))
    model = Tiny(examples, probe)
    optimizer = torch.optim.Adam(model.parameters(), lr=2e-3)
    loader = DataLoader(examples, batch_size, shuffle=True, num_workers=workers, persistent_workers=workers > 0)
    before = loss_of(model, probe).item()
    for batch in itertools.islice(passes(examples, loader), steps):
        optimizer.zero_grad()
        loss_of(model, batch).backward()
        optimizer.step()
    print(f"{objective}: loss on a batch of train went from {before:.4f} to {loss_of(model, probe).item():.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", help="the `path` that `egodata release build` printed")
    parser.add_argument("objective", choices=OBJECTIVES)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--batch-size", type=int, default=16)
    parser.add_argument("--workers", type=int, default=0)
    try:
        train(**vars(parser.parse_args()))
    except EgodataError as error:
        sys.exit(str(error))
