"""Predicts each episode from the trusted others, so that none can vouch for itself."""

from dataclasses import dataclass

import numpy as np
import scipy  # its parts load when they are first used

from egodata_assets.core.arrays import Levels
from egodata_assets.curation.scoring.cohort import Values


@dataclass(frozen=True)
class Fit:
    """A ridge regression over arrays of episodes, samples and columns."""

    coefficients: Values
    errors: Values  # of each episode, from the fit without it
    doubt: Values  # for each sample, the variance that the fit adds there, over that of the noise


def fit_without_each(features: Values, targets: Values, trust: Levels, ridge: float) -> Fit:
    """Fit `targets` with each episode weighted by its trust, and leave each one out in closed form."""
    _, samples, width = features.shape
    weight = trust.astype(np.float32)[:, None, None]
    flat, weighted = features.reshape(-1, width), (features * np.sqrt(weight)).reshape(-1, width)
    gram = (weighted.T @ weighted).astype(np.float64)
    root = np.linalg.cholesky(gram + (ridge + 1e-5) * np.trace(gram) / width * np.eye(width))
    whitening = scipy.linalg.solve_triangular(root, np.eye(width), lower=True, check_finite=False).astype(np.float32)
    white = scipy.linalg.blas.strmm(1, whitening, flat.T, lower=True).T  # half the work of a full product
    solution = white.T @ (targets * weight).reshape(len(flat), -1)
    white = white.reshape(features.shape)
    hat = white @ white.transpose(0, 2, 1)
    undo = np.linalg.inv(np.eye(samples, dtype=np.float32) * 1.001 - weight * hat)
    doubt = np.einsum("eij,eij->ei", undo, hat).clip(0)
    return Fit(whitening.T @ solution, undo @ (targets - white @ solution), doubt)
