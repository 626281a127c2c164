"""The one set of features that a release's episodes share, or the groups that they fall into."""

import json
from collections import Counter
from collections.abc import Collection, Sequence

from egodata_assets import catalog
from egodata_assets.capture.retargeting import retarget
from egodata_assets.capture.streams.take import ACTION
from egodata_assets.core.errors import EgodataError, some_of
from egodata_assets.core.programs import Program
from egodata_assets.core.records.base import digest_of, weakest
from egodata_assets.core.records.state import CaptureState
from egodata_assets.core.records.timeline import EVERY_TICK, TICK_PRESENT, Feature, Layout

MAY_VARY = ("origin", "method", "frame", "sampling")  # between the devices that a program maps to one feature


def refuse_mixed_architectures(program: Program, states: Sequence[CaptureState]) -> None:
    """A session that names none may be of any, so it is a kind of its own."""
    groups: dict[str, list[str]] = {}
    for state in (state for state in states if state.manifest.engine):
        groups.setdefault(state.manifest.architecture or "", []).append(state.id)
    if len(groups) > 1 and not program.mix_architectures:
        lines = (
            f"{name or 'Not stated'}: {some_of(ids)} (--where architecture={name})" for name, ids in groups.items()
        )
        raise EgodataError(
            "These sessions were captured in different ways, so their timing differs:\n  "
            + "\n  ".join(lines)
            + "\nPick one, or give the program `mix_architectures: true`."
        )


def alike(program: Program, states: Sequence[CaptureState]) -> list[list[CaptureState]]:
    """The groups of captures that can share an export."""
    profile = program.export
    shared = {*profile.may_lack, *(key for key, each in profile.features.items() if each.alternatives)}
    shared |= {*retarget.KEYS} if program.transfer.embodiment else set()
    is_mixture = len({state.manifest.provenance and state.manifest.provenance.kind for state in states}) > 1
    layouts = {id(state.layout): state.layout for state in states if state.layout}  # a plan's states share theirs
    shapes = {each: _shapes(layout, shared, is_mixture) for each, layout in layouts.items()}
    optional = {key: own[key] for own in reversed(shapes.values()) for key in profile.may_lack if key in own}
    digests = {each: digest_of(optional | own) for each, own in shapes.items()}
    groups: dict[str, list[CaptureState]] = {}
    for state in states:
        groups.setdefault(digests[id(state.layout)], []).append(state)
    return list(groups.values())


def common_layout(program: Program, states: Sequence[CaptureState]) -> Layout | None:
    """With every optional key that any capture has."""
    groups, layouts = alike(program, states), list({id(s.layout): s.layout for s in states if s.layout}.values())
    if len(groups) > 1:
        lines = [f"{group[0].layout}: {some_of(s.id for s in group)}{_selector(group, states)}" for group in groups]
        raise EgodataError(
            "These episodes have different features, and cannot share an export:\n  "
            + "\n  ".join(lines)
            + "\nPick one group with --where KEY=VALUE. `egodata amend` can give its captures a key to pick by."
        )
    if not layouts:
        return None
    layouts.sort(key=lambda each: -each.ticks_per_step)  # the fullest step decides how many ticks each has
    keys = dict.fromkeys(key for each in layouts for key in each.features)
    return Layout(
        cameras={key: size for each in layouts for key, size in each.cameras.items()},
        depths={key: size for each in layouts for key, size in each.depths.items()},
        rate_hz=layouts[0].rate_hz,
        features={key: _merged([each.features[key] for each in layouts if key in each.features]) for key in keys},
    )


def _shapes(layout: Layout, shared: Collection[str], is_mixture: bool) -> dict[str, object]:
    """Equal where only the order of fields or the ticks in a step differ, which an export evens out."""
    shapes: dict[str, object] = {"rate": str(layout.rate_hz), **layout.cameras, **layout.depths}
    for key, each in layout.features.items():
        if key not in (EVERY_TICK, TICK_PRESENT):
            frame = each.frame if key == ACTION or key not in shared else None
            how = None if key in shared else (is_mixture or each.origin, each.sampling, each.policy_input)
            shapes[key] = (sorted(each.names), each.units, each.meaning, frame, how)
    return shapes


def _merged(features: Sequence[Feature]) -> Feature:
    """It claims no more than the weakest of them."""
    first = features[0]
    varies = tuple(name for name in MAY_VARY if len({getattr(each, name) for each in features}) > 1)
    return first.model_copy(
        update={
            "varies": varies,
            "origin": weakest(each.origin for each in features),
            "frame": None if "frame" in varies else first.frame,
            "sampling": next((each.sampling for each in features if each.sampling != "latest"), "latest"),
            **{
                name: next(filter(None, (getattr(each, name) for each in features)), None)
                for name in ("method", "uncertainty")
            },
            "delay_s": max(each.delay_s for each in features),
            "policy_input": all(each.policy_input for each in features),
        }
    )


def _selector(group: Sequence[CaptureState], everyone: Sequence[CaptureState]) -> str:
    def counts(states: Sequence[CaptureState]) -> Counter[tuple[str, str]]:
        return Counter(pair for state in states for pair in catalog.plain_keys(state).items())

    inside, overall = counts(group), counts(everyone)
    fitting = [
        pair for pair, count in inside.items() if count == overall[pair] == len(group) and pair[0] != "contributor"
    ]
    preferred = sorted(fitting, key=lambda pair: (pair[0] not in ("environment", "device"), len(pair[1].split())))
    return f" (--where {json.dumps('='.join(preferred[0]), ensure_ascii=False)})" if preferred else ""
