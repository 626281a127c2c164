"""Describes a dataset to Isaac-GR00T: its slices in `modality.json`, and their meaning in a Python file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from egodata_assets.capture.streams.take import ACTION, STATE
from egodata_assets.core.errors import EgodataError, nearest
from egodata_assets.core.programs.export import ExportProfile
from egodata_assets.core.records.timeline import Feature, Layout
from egodata_assets.release.exports import groot_poses
from egodata_assets.release.exports.groot_poses import END_EFFECTOR

ANNOTATION = "annotation.human.task_description"
SECTIONS = {"state": STATE, "action": ACTION}
_CONFIG = '''"""For Isaac-GR00T's --modality-config-path. An `ABSOLUTE` group is learnt as it is stored."""

from gr00t.configs.data.embodiment_configs import MODALITY_CONFIGS, register_modality_config
from gr00t.data.embodiment_tags import EmbodimentTag
from gr00t.data.types import ActionConfig, ActionFormat, ActionRepresentation, ActionType, ModalityConfig

tag = EmbodimentTag({tag!r})
config = {{
    "video": ModalityConfig(delta_indices=[0], modality_keys={cameras!r}),
    "state": ModalityConfig(delta_indices=[0], modality_keys={state!r}),
    "action": ModalityConfig(
        delta_indices=list(range({horizon})),
        modality_keys={action!r},
        action_configs=[
{actions}
        ],
    ),
    "language": ModalityConfig(delta_indices=[0], modality_keys=[{language!r}]),
}}

MODALITY_CONFIGS.pop(tag.value, None)
register_modality_config(config, embodiment_tag=tag)
'''
_ACTION = "            ActionConfig(rep=ActionRepresentation.{}, type=ActionType.{}, format=ActionFormat.{}),"


@dataclass(frozen=True)
class Modalities:
    """The cameras, the groups of state and action values, and the action settings of a GR00T dataset."""

    cameras: dict[str, str]  # from GR00T's name to the dataset's key
    groups: dict[str, dict[str, slice]]  # of the state and of the action, in order and leaving nothing out
    relative: tuple[str, ...]
    horizon: int
    tag: str
    rotation: str | None = None  # the convention of the relative groups, if they are poses and not joints

    @classmethod
    def of(cls, layout: Layout, export: ExportProfile) -> "Modalities":
        """Build the modalities for a layout. Raise if the program's `export.groot` does not fit it."""
        profile, features = export.groot, {key: layout.features[key] for key in SECTIONS.values()}
        known = [name for feature in features.values() for name in feature.names]
        for group, name in (
            (group, name) for group, names in profile.groups.items() for name in names if name not in known
        ):
            raise EgodataError(
                f"`export.groot.groups.{group}` has `{name}`, which is not in the state or the action. "
                f"The nearest is `{nearest(name, known)}`."
            )
        meaning, rotation, stated = features[ACTION].meaning, None, profile.groups
        if profile.relative and meaning and (meaning.kind, meaning.reference) == ("end_effector_pose", "absolute"):
            rotation = groot_poses.rotation_of_poses(layout, export)
        finds_pose = rotation and END_EFFECTOR in profile.relative and END_EFFECTOR not in stated
        groups = {
            key: _slices(key, feature, stated, {END_EFFECTOR: groot_poses.pose_names(feature)} if finds_pose else {})
            for key, feature in features.items()
        }
        for group in profile.relative:
            sizes = [
                len(features[key].names[slices[group]]) if group in slices else 0 for key, slices in groups.items()
            ]
            if not sizes[0] or sizes[0] != sizes[1]:
                raise EgodataError(
                    f"`export.groot.relative` has `{group}`, which is not a group of the same size in both "
                    "the state and the action. Give it under `groups`."
                )
            if rotation:
                units = {key: list(map(f.units.get, f.names[groups[key][group]])) for key, f in features.items()}
                groot_poses.check_pose_group(group, rotation, units)
            elif not meaning or (meaning.kind, meaning.reference) != ("joint_position", "absolute"):
                raise EgodataError(
                    "Only absolute joint targets or poses can be `relative`. If these are, give the action "
                    "`meaning: {kind: joint_position, reference: absolute}`, or the kind `end_effector_pose`."
                )
        cameras = {key.rpartition(".")[2]: key for key in layout.cameras}
        relative = tuple(sorted(profile.relative))
        return cls(cameras, groups, relative, profile.action_horizon, profile.embodiment_tag, rotation)

    def action_config(self, group: str) -> dict[str, str]:
        """Return the names of a group's representation, type and format in Isaac-GR00T."""
        is_relative = group in self.relative
        pose_format = groot_poses.FORMATS[self.rotation] if is_relative and self.rotation else None
        return {
            "rep": "RELATIVE" if is_relative else "ABSOLUTE",
            "type": "EEF" if pose_format else "NON_EEF",
            "format": pose_format or "DEFAULT",
        }

    def as_json(self) -> dict[str, Any]:
        """Return the contents of `modality.json`."""
        return {
            **{
                section: {name: {"start": span.start, "end": span.stop} for name, span in self.groups[key].items()}
                for section, key in SECTIONS.items()
            },
            "video": {name: {"original_key": key} for name, key in self.cameras.items()},
            "annotation": {ANNOTATION.removeprefix("annotation."): {"original_key": ANNOTATION}},
        }

    def as_python(self) -> str:
        """Return the source of `modality_config.py`."""
        actions = (_ACTION.format(*self.action_config(group).values()) for group in self.groups[ACTION])
        return _CONFIG.format(
            tag=self.tag,
            cameras=list(self.cameras),
            state=list(self.groups[STATE]),
            action=list(self.groups[ACTION]),
            horizon=self.horizon,
            actions="\n".join(actions),
            language=ANNOTATION,
        )


def _slices(
    key: str, feature: Feature, stated: Mapping[str, Sequence[str]], found: Mapping[str, Sequence[str]]
) -> dict[str, slice]:
    """Return a feature's slices by the `found` groups, and then the program's or else the source's.

    Each gap gets a group of its own.
    """
    spans: dict[tuple[int, int], str] = {}
    for group, names in (*found.items(), *(stated or feature.groups).items()):
        if not (positions := sorted({feature.names.index(name) for name in names if name in feature.names})):
            continue
        first, end = positions[0], positions[-1] + 1
        if end - first == len(positions) and not any(first < stop and start < end for start, stop in spans):
            spans[first, end] = group
        elif stated:
            raise EgodataError(
                f"The group `{group}` must be consecutive values of `{key}` that no other group has. "
                "Reorder its `fields`."
            )
    edges = sorted({0, len(feature.names), *(edge for span in spans for edge in span)})
    whole = key.rpartition(".")[2]
    return {spans.get(span, f"{whole}_{span[0]}" if spans else whole): slice(*span) for span in pairwise(edges)}
