"""Puts the buyer's report into words and rows. No message, reason, note or id of the lake is read here."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median
from typing import Any, NamedTuple

from egodata_assets.capture.episodes.cutting import NO_TASK
from egodata_assets.core.errors import counted
from egodata_assets.core.programs import Program
from egodata_assets.core.programs.spec import ANY_ROBOT
from egodata_assets.core.records.base import Origin
from egodata_assets.core.records.checks import Disposition
from egodata_assets.core.records.privacy import KINDS, SPEECH
from egodata_assets.core.records.release import Plan
from egodata_assets.core.records.reviews import Verdict
from egodata_assets.release.credits import robot_type_of
from egodata_assets.release.delivery.buyer_report import wording
from egodata_assets.release.delivery.buyer_report.frames import SampleFrame
from egodata_assets.release.delivery.buyer_report.safe_text import SafeText, is_known_licence, is_technical
from egodata_assets.release.delivery.buyer_report.survey import Survey
from egodata_assets.release.delivery.buyer_report.wording import duration, percent
from egodata_assets.release.delivery.dictionary import origin_of
from egodata_assets.release.delivery.evidence import expiry_notice, tie_reason
from egodata_assets.release.versions import Release

_MOST_TASKS, _MOST_SEGMENTS = 12, 12


class Bar(NamedTuple):
    """A row with a bar."""

    label: str
    share: float
    figure: str


@dataclass(frozen=True)
class Sections:
    """The parts of one release's report."""

    release: Release
    survey: Survey
    safe: SafeText

    @property
    def plan(self) -> Plan:
        """Return the release's plan."""
        return self.release.record.result.plan

    def values(self, frames: Sequence[SampleFrame]) -> dict[str, Any]:
        """Return all that the template may show."""
        plan, hands = self.plan, self.survey.hands
        lengths_s = [self._seconds(episode.frames) for episode in plan.episodes]
        return {
            "program": self.safe(plan.program),
            "version": self.safe(plan.version),
            "digest": plan.digest,
            "built": f"{self.release.record.at:%Y-%m-%d}",
            "has_failed": bool(self.release.failures),
            "hours": wording.hours(sum(lengths_s)),
            "duration": duration(sum(lengths_s)),
            "episodes": len(plan.episodes),
            "captures": len(plan.captures),
            "frame_count": self._frames,
            "fps": f"{float(plan.layout.rate_hz):.4g}",
            "lengths": [duration(pick(lengths_s)) for pick in (median, min, max)],
            "task_count": len(self._task_frames.keys() - {NO_TASK}),
            "tasks": list(self._tasks()),
            "frames": [(frame.jpeg, self._caption(frame)) for frame in frames],
            "has_cameras": bool(plan.layout.cameras),
            "withheld": len(plan.captures) - len(self.survey.showable),
            "diversity": {key: self._spread(key) for key in wording.DIVERSITY},
            "objects": len({name.casefold() for episode in plan.episodes for name in episode.objects}),
            "outcomes": self._shares(Counter(wording.outcome(episode.outcome) for episode in plan.episodes)),
            "made_by": self._shares(Counter(wording.MADE_BY[episode.made_by] for episode in plan.episodes)),
            "signals": list(self._signals()),
            "robot": self._robot(),
            "splits": [
                (split, len(episodes), duration(self._seconds(sum(episode.frames for episode in episodes))))
                for split, episodes in plan.by_split().items()
            ],
            "claim": self._claim(),
            "hands": list(self._hands()),
            "hands_looked": percent(hands.looked / self._frames),
            "hands_from": wording.listed([wording.HAND_SOURCES[source] for source in sorted(hands.sources)]),
            "sync": list(self._sync()),
            "coverage": list(self._coverage()),
            "labels": {wording.ORIGINS[origin]: count for origin, count in self.survey.labels.by_origin.most_common()},
            "labels_accepted": self.survey.labels.accepted,
            "privacy": [(wording.KINDS[kind], list(self._treatments(kind))) for kind in (*KINDS, SPEECH)],
            "is_redacted": any(any(capture.privacy.models.values()) for capture in plan.captures),
            "privacy_reviewed": sum(bool(capture.privacy.reviews) for capture in plan.captures),
            "cut_for_privacy": self.survey.cut_for_privacy,
            "has_sound": any(capture.sound for capture in plan.captures),
            "rights": list(self._rights()),
            "left_out": list(self._left_out()),
            "trimmed": self.survey.trimmed,
            "omissions": len(plan.omissions),
            "checks": list(self._checks()),
            "proofs": list(self._proofs()),
            "unverified": list(self._unverified()),
            "limitations": len(self._program.limitations),
        }

    @cached_property
    def _program(self) -> Program:
        return Program.model_validate(self.release.record.result.spec)

    @cached_property
    def _frames(self) -> int:
        return sum(episode.frames for episode in self.plan.episodes)

    @cached_property
    def _task_frames(self) -> Counter[str]:
        frames = Counter[str]()
        for episode in self.plan.episodes:
            starts = sorted({0, *episode.later_tasks})
            for first, end in zip(starts, [*starts[1:], episode.frames], strict=True):
                frames[episode.task_at(first)] += end - first
        return frames

    def _seconds(self, frames: int) -> float:
        return float(frames / self.plan.layout.rate_hz)

    def _of_captures(self, count: int) -> str:
        return f"{count:,} of {counted(len(self.plan.captures), 'recording')}"

    def _robot(self) -> str | None:
        robot = robot_type_of(self.plan, self._program) if self._program.supervision == "teleoperation" else None
        return robot if robot and robot != ANY_ROBOT and self.safe(robot) == robot else None

    def _task(self, task: str) -> str:
        return "No task is stated" if task == NO_TASK else self.safe(task)

    def _tasks(self) -> Iterator[Bar]:
        ranked = self._task_frames.most_common()
        rows = [(self._task(task), frames) for task, frames in ranked[:_MOST_TASKS]]
        if rest := ranked[_MOST_TASKS:]:
            rows.append((counted(len(rest), "other task"), sum(frames for _, frames in rest)))
        return (Bar(task, frames / self._frames, duration(self._seconds(frames))) for task, frames in rows)

    def _caption(self, frame: SampleFrame) -> str:
        camera = f" ({self._name(frame.camera)})" * (len(self.plan.layout.cameras) > 1)
        return self._task(frame.episode.task_at(frame.frame)) + camera

    def _name(self, key: str) -> str:
        layout = self.plan.layout
        kind = "camera" if key in layout.cameras else "depth map" if key in layout.depths else "signal"
        short = re.sub(r"^observation\.(images\.)?", "", key)
        return short if is_technical(key) and self.safe(key) == key else f"{kind} {layout.keys.index(key) + 1}"

    def _shares(self, counts: Counter[str]) -> list[Bar]:
        return [Bar(name, count / counts.total(), f"{count:,}") for name, count in counts.most_common()]

    def _spread(self, key: str) -> dict[str, Any]:
        """Return how the frames are divided among a key's values, by rank alone."""
        frames = Counter[str | None]()
        for episode in self.plan.episodes:
            frames[self.plan.pinned[episode.capture].pseudonyms.get(key)] += episode.frames
        unstated = frames.pop(None, 0)
        shares = [count / self._frames for _, count in frames.most_common()]
        return {
            "label": wording.DIVERSITY[key],
            "count": len(shares),
            "segments": shares[:_MOST_SEGMENTS],
            "rest": sum(shares[_MOST_SEGMENTS:]),
            "largest": percent(max(shares, default=0)),
            "unstated": percent(unstated / self._frames) if unstated else None,
        }

    def _signals(self) -> Iterator[tuple[str, str, str]]:
        layout = self.plan.layout
        holds = {key: f"video, {width}×{height}" for key, (width, height) in layout.cameras.items()}
        holds |= {key: f"depth, {width}×{height}" for key, (width, height) in layout.depths.items()}
        holds |= {key: f"segmentation, {width}×{height}" for key, (width, height) in layout.segmentations.items()}
        holds |= {key: counted(len(feature.names), "value") for key, feature in layout.features.items()}
        return ((self._name(key), text, wording.ORIGINS[origin_of(self.plan, key)]) for key, text in holds.items())

    def _claim(self) -> str:
        """Return the claim of the splits. A key of the team's own may be anything, so it is not shown."""
        claim = self.plan.claim
        for key in sorted({part.strip() for held in self.plan.hold_out for part in held.split("+")}, key=len)[::-1]:
            if key not in wording.SPLIT_KEYS:
                claim = re.sub(rf"(?<!\w){re.escape(key)}(?!\w)", "custom key", claim)
        return claim

    def _hands(self) -> Iterator[Bar]:
        hands = self.survey.hands
        counts = {"At least one hand": hands.either, "Both hands": hands.both, "Left": hands.left, "Right": hands.right}
        for label, count in counts.items() if hands.looked else ():
            yield Bar(label, count / hands.looked, percent(count / hands.looked))

    def _sync(self) -> Iterator[tuple[str, str | None, str]]:
        sync, has_actions = self.survey.sync, "action" in self.plan.layout.features
        for label, values, applies_to in (
            ("Error between streams, 95th percentile", sync.residuals_s, sync.with_several_streams),
            ("Video behind the robot's joints", *sync.lags_s(of_cameras=False)),
            ("Other cameras behind the main one", *sync.lags_s(of_cameras=True)),
            ("From a command to its effect", sync.latencies_s, len(self.plan.captures) * has_actions),
        ):
            if values:
                low, middle, high = (wording.milliseconds(pick(values)) for pick in (min, median, max))
                spread = f"Median, from {low} to {high}. " * (low != high)
                rest = " The others rest on the timestamps that the devices state." * (len(values) < applies_to)
                yield label, middle, f"{spread}Measured over {self._of_captures(len(values))}.{rest}"
            elif applies_to:
                yield label, None, "It rests on the timestamps that the devices state."

    def _coverage(self) -> Iterator[Bar]:
        episodes, labels = self.plan.episodes, self.survey.labels
        for label, count in (
            ("Episodes with a task", sum(episode.task != NO_TASK for episode in episodes)),
            ("Episodes with an outcome", sum(episode.outcome != "unknown" for episode in episodes)),
            ("Episodes with labels", labels.episodes),
            ("Episodes divided into steps", labels.episodes_with_steps),
            ("Episodes that a reviewer approved", sum(episode.review is Verdict.APPROVED for episode in episodes)),
        ):
            yield Bar(label, count / len(episodes), f"{count:,} of {len(episodes):,}")
        if labels.episodes_with_steps:
            share = labels.frames_in_steps / self._frames
            yield Bar("Frames within a step", share, percent(share))

    def _treatments(self, kind: str) -> Iterator[tuple[str, bool]]:
        """Yield what was done about one kind of private content, and whether that is a treatment."""
        counts = Counter[tuple[str, bool]]()
        for privacy in (capture.privacy for capture in self.plan.captures):
            if kind in privacy.unverified or kind in privacy.waived:
                counts["Not redacted: the check could not run", False] += 1
            elif kind in privacy.models:
                counts[wording.treatment(kind, self._program.privacy.speech), True] += 1
            else:
                counts["Not looked for", False] += 1
        for (text, is_treated), count in counts.most_common():
            yield text + f", in {self._of_captures(count)}" * (len(counts) > 1), is_treated

    def _rights(self) -> Iterator[tuple[str, str]]:
        plan, stated = self.plan, self._program.license
        referenced = sum(all(grant.reference for grant in capture.grants.values()) for capture in plan.captures)
        yield "Built for", wording.USES[plan.use]
        yield "Licence", self._licence(stated)
        if plan.credits:
            licences = wording.listed(sorted({self._licence(credit.license) for credit in plan.credits}))
            yield "Source datasets", f"{counted(len(plan.credits), 'dataset')} (licence: {licences})"
        yield "Rights of every recording", ", ".join(right.replace("_", " ") for right in plan.rights)
        yield "Consent or policy referenced", self._of_captures(referenced)
        yield "Expiry", expiry_notice(plan)

    def _licence(self, text: str | None) -> str:
        return "not stated" if not text else self.safe(text) if is_known_licence(text) else "as README.md states"

    def _left_out(self) -> Iterator[tuple[str, str]]:
        counts = Counter[tuple[str, str]]()
        for excluded in self.plan.excluded:
            reason = tie_reason(excluded) or wording.EXCLUSIONS.get(excluded.code, "It failed a check")
            if checks := [f"`{name}`" for name in excluded.checks if name in wording.rules()]:
                reason += f": {', '.join(checks)}"
            counts[reason, "episode" if excluded.episode else "recording"] += 1
        return ((reason, counted(count, noun)) for (reason, noun), count in counts.most_common())

    def _checks(self) -> Iterator[tuple[str, int, int, int]]:
        for family, subject in wording.FAMILIES.items():
            if counts := self.survey.checks.get(family):
                yield subject, counts[Disposition.ACCEPT], counts[Disposition.REPAIR], counts[Disposition.UNVERIFIED]

    def _proofs(self) -> Iterator[tuple[str, str]]:
        for family, subject in wording.PROOFS.items():
            checks = [check for check in self.release.checks if check.family is family]
            passed = sum(check.disposition is Disposition.ACCEPT for check in checks)
            failed = sum(check.holds for check in checks)
            parts = {"passed": passed, "failed": failed, "not verified": len(checks) - passed - failed}
            yield subject, ", ".join(f"{count:,} {word}" for word, count in parts.items() if count) or "not run"

    def _unverified(self) -> Iterator[tuple[str, str]]:
        plan = self.plan
        if count := sum(episode.review is not Verdict.APPROVED for episode in plan.episodes):
            yield "No reviewer has approved them.", f"{count:,} of {counted(len(plan.episodes), 'episode')}"
        names = Counter(name for capture in plan.captures for name in capture.unverified if name != "semantic_review")
        for name, count in names.most_common():
            yield wording.unverified(name), self._of_captures(count)
        for name, count in Counter(name for capture in plan.captures for name in capture.settled).most_common():
            check = f"The check `{name}`" if name in wording.rules() else "A check"
            yield f"{check} did not pass, and a reviewer let it through.", self._of_captures(count)
        unverified = (check for check in self.release.checks if check.disposition is Disposition.UNVERIFIED)
        for name in dict.fromkeys(check.name for check in unverified):
            yield wording.unverified(name), "the release"
        if guessed := [key for key in plan.layout.keys if origin_of(plan, key) in (Origin.ESTIMATE, Origin.GENERATED)]:
            yield "They are estimated or generated, and not measured.", counted(len(guessed), "signal")
