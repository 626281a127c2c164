"""Pools the video lags of the episodes of one rig, which shows a lag too small or too faint for any one of them."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from egodata_assets.capture.timeline.sync.lag_verdicts import SIGMAS, against, correction, in_words, is_within
from egodata_assets.catalog import plain_keys
from egodata_assets.core.errors import counted, some_of
from egodata_assets.core.records.lags import STATED_LAG, VideoLag
from egodata_assets.core.records.state import CaptureState
from egodata_assets.sync.lag import Lag, LagFit, WhyNot, fit_peak, peaks_of

MIN_EPISODES = 3
RIG_KEYS = ("dataset", "embodiment", "device")
_MIN_APART_STEPS = 2  # by which an episode must differ from its rig


@dataclass(frozen=True)
class CaptureLags:
    """One capture's lags, with its manifest keys as `--where` sees them."""

    capture: str
    keys: Mapping[str, str]
    lags: Sequence[VideoLag]

    @classmethod
    def of(cls, state: CaptureState) -> Self:
        """Return what a capture's state holds."""
        return cls(state.id, plain_keys(state), state.video_lags)


@dataclass(frozen=True)
class RigLag:
    """The lag of one camera of one rig, over its episodes."""

    where: Mapping[str, str]  # the `--where` that selects the rig's captures
    lag: VideoLag
    captures: tuple[str, ...]  # that it is about, without the outliers
    outliers: Mapping[str, Lag]  # the captures whose own lag differs from it
    fix: str | None = None  # the command that removes the rig's lags, if this one is a frame or more

    @property
    def passed(self) -> bool | None:
        """Return whether it is within its limit, or None if it was not measured or is too near the limit to tell."""
        return is_within(self.lag.lag_s, self.lag.sigma_s, self.lag.limit_s)

    @property
    def message(self) -> str:
        """Return the lag in a sentence that names no capture and no device, so that a release's card can have it."""
        lag, dataset = self.lag, self.where.get("dataset")
        over = f"Over {counted(len(self.captures), 'episode')}" + f" of {dataset}" * bool(dataset)
        if lag.lag_s is None:
            return f"{over}, the lag of {lag.camera} against {against(lag)} was not measured: {lag.why_not}."
        verdict = {True: "within", False: "past", None: "near"}[self.passed]
        return (
            f"{over}, {lag.camera} is {in_words(lag.lag_s, lag.sigma_s)} against {against(lag)}, which is {verdict} "
            f"the limit of {lag.limit_s * 1000:g} ms."
        )

    @property
    def explanation(self) -> str:
        """Return the message, the captures that differ, and the fix."""
        others = some_of(f"{name} ({in_words(lag.seconds, lag.sigma_s)})" for name, lag in self.outliers.items())
        differ = f" These differ from the rest: {others}." * bool(others)
        verb = "Remove it with" if self.passed is False else "To remove it all the same, run"
        return f"{self.message} {verb} `{self.fix}`.{differ}" if self.fix else self.message + differ

    def report(self) -> dict[str, Any]:
        """Return it as `--json` prints it."""
        return {
            **self.lag.model_dump(include={"camera", "reference", "lag_s", "sigma_s", "limit_s"}),
            "where": dict(self.where),
            "episodes": len(self.captures),
            "passed": self.passed,
            "outliers": {name: lag.seconds for name, lag in self.outliers.items()},
            "message": self.message,
            "fix": self.fix,
        }


def pool_lags(captures: Iterable[CaptureLags]) -> list[RigLag]:
    """Return the lag of each camera of each rig that has `MIN_EPISODES`. A rig is a dataset, a robot and a device."""
    rigs: dict[tuple[tuple[str, str], ...], list[CaptureLags]] = defaultdict(list)
    for capture in (capture for capture in captures if capture.lags):
        keys = RIG_KEYS if capture.keys.get("dataset") else ("program", *RIG_KEYS)
        rigs[tuple((key, capture.keys.get(key, "")) for key in keys)].append(capture)
    # A rig that lacks a key is told from one that has it by an empty value.
    in_use = {key for rig in rigs for key, value in rig if value} | {"dataset"}
    return [
        lag
        for rig, members in sorted(rigs.items())
        for lag in _lags_of_rig({key: value for key, value in rig if key in in_use}, members)
    ]


def _lags_of_rig(where: dict[str, str], members: Sequence[CaptureLags]) -> list[RigLag]:
    # Captures with a stated lag of their own were corrected apart, and the rig's fix must not undo that.
    statements = Counter(member.keys.get(STATED_LAG, "") for member in members)
    stated = statements.most_common(1)[0][0]
    where = where | {STATED_LAG: stated} if len(statements) > 1 else where
    by_pair: dict[tuple[bool, str, str], dict[str, VideoLag]] = defaultdict(dict)
    for member in sorted(members, key=lambda member: member.keys.get(STATED_LAG, "") != stated):
        for lag in member.lags:
            by_pair[lag.is_of_cameras, lag.camera, lag.reference][member.capture] = lag
    pooled = [_pooled(where, lags) for _, lags in sorted(by_pair.items()) if len(lags) >= MIN_EPISODES]
    to_joints = {rig.lag.camera: rig.lag for rig in pooled if not rig.lag.is_of_cameras}
    pooled = [_by_way_of_the_joints(rig, to_joints) for rig in pooled]
    options = " ".join(f"--where {shlex.quote(f'{key}={value}')}" for key, value in where.items())
    fix = f"egodata amend {options} {correction(stated, [rig.lag for rig in pooled])} --why TEXT"
    return [replace(rig, fix=fix) if rig.passed is False or _is_a_frame_or_more(rig.lag) else rig for rig in pooled]


def _is_a_frame_or_more(lag: VideoLag) -> bool:
    return abs(lag.lag_s or 0) > max(0.75 * lag.step_s, SIGMAS * (lag.sigma_s or 0))


def _pooled(where: Mapping[str, str], lags: Mapping[str, VideoLag]) -> RigLag:
    first = next(iter(lags.values()))
    scored = {name: lag for name, lag in lags.items() if lag.packed_scores}
    if len(scored) < MIN_EPISODES:
        why_not = Counter(lag.why_not for lag in lags.values() if lag.why_not).most_common(1)[0][0]
        return RigLag(
            where, first.model_copy(update={"lag_s": None, "sigma_s": None, "why_not": why_not}), tuple(lags), {}
        )
    step_s = float(np.median([lag.step_s for lag in scored.values()]))
    reach = int(np.median([len(lag.scores) // 2 * lag.step_s for lag in scored.values()]) / step_s)
    grid_s = step_s * np.arange(-reach, reach + 1)
    curves = {
        name: np.interp(grid_s, lag.step_s * (np.arange(len(scores)) - len(scores) // 2), scores, 0, 0)
        for name, lag in scored.items()
        for scores in [lag.scores]
    }
    peak_s = float(grid_s[0] + step_s * peaks_of(np.sum([*curves.values()], axis=0)[None])[0])
    outliers = {
        name: Lag(lag.lag_s, lag.sigma_s or 0)
        for name, lag in scored.items()
        if lag.lag_s is not None
        if abs(lag.lag_s - peak_s) > max(SIGMAS * (lag.sigma_s or 0), _MIN_APART_STEPS * step_s)
    }
    parts = np.array([curve for name, curve in curves.items() if name not in outliers])
    fit = fit_peak(parts.sum(axis=0), parts, step_s) if len(parts) >= MIN_EPISODES else LagFit(None, WhyNot.AMBIGUOUS)
    lag_s, sigma_s = (fit.lag.seconds, fit.lag.sigma_s) if fit.lag else (None, None)
    lag = first.model_copy(update={"lag_s": lag_s, "sigma_s": sigma_s, "why_not": fit.why_not, "step_s": step_s})
    return (
        RigLag(where, lag, tuple(name for name in lags if name not in outliers), outliers)
        if fit.lag
        else RigLag(where, lag, tuple(lags), {})
    )


def _by_way_of_the_joints(rig: RigLag, to_joints: Mapping[str, VideoLag]) -> RigLag:
    """Give two cameras the difference of their lags against the joints, where both were measured."""
    ours, theirs = to_joints.get(rig.lag.camera), to_joints.get(rig.lag.reference)
    if not (rig.lag.is_of_cameras and ours and theirs) or ours.lag_s is None or theirs.lag_s is None:
        return rig
    sigma_s = round(float(np.hypot(ours.sigma_s or 0, theirs.sigma_s or 0)), 4)
    update = {"lag_s": round(ours.lag_s - theirs.lag_s, 4), "sigma_s": sigma_s, "why_not": None}
    return replace(rig, lag=rig.lag.model_copy(update=update))
