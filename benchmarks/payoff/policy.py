"""The small policy that every share of the data trains, and its rollouts."""

import numpy as np
import torch

WIDTH, UPDATES, BATCH = 128, 3000, 128
_DONE_EVERY = 3  # steps, since Meta-World's test of success costs more than its physics


def train(world, episodes, seed):
    """Fit a two-layer MLP from the state to the action by least squares, and return it as a function."""
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    states, actions = (np.concatenate(arrays) for arrays in zip(*episodes, strict=True))
    moves = actions - np.array([world.rest(state) for state in states])
    # Without a floor, a value that barely changes in training would swamp the others in a rollout.
    centre, scale, size = states.mean(axis=0), np.maximum(states.std(axis=0), 0.02), moves.std(axis=0) + 1e-3
    inputs, targets = (torch.tensor(array, dtype=torch.float32) for array in ((states - centre) / scale, moves / size))
    layers = [torch.nn.Linear(*shape) for shape in ((inputs.shape[1], WIDTH), (WIDTH, WIDTH), (WIDTH, len(size)))]
    network = torch.nn.Sequential(layers[0], torch.nn.ReLU(), layers[1], torch.nn.ReLU(), layers[2])
    optimizer = torch.optim.AdamW(network.parameters(), 3e-3, fused=True)
    for update, rows in enumerate(torch.randint(len(inputs), (UPDATES, BATCH))):
        optimizer.param_groups[0]["lr"] = 3e-3 * (1 - update / UPDATES)
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(network(inputs[rows]), targets[rows]).backward()
        optimizer.step()
    weights = [(layer.weight.detach().numpy(), layer.bias.detach().numpy()) for layer in layers]

    def act(state):
        values = (state - centre) / scale
        for weight, bias in weights[:-1]:
            values = np.maximum(weight @ values + bias, 0)
        return world.rest(state) + size * (weights[-1][0] @ values + weights[-1][1])

    return act


def success_rate(world, act, seed, rollouts):
    """Return the share of new scenes in which the policy does the task. Every policy of a seed gets the same ones."""
    return float(np.mean([_succeeds(world, act, 100 * seed + number) for number in range(rollouts)]))


def _succeeds(world, act, scene):
    state = world.reset(scene)
    for step in range(1, world.horizon + 1):
        state = world.step(act(state))
        if step % _DONE_EVERY == 0 and world.is_done():
            return True
    return False
