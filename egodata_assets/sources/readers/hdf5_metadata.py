"""Reads an HDF5 demonstration's metadata: its rate, task and outcome, and whether it was simulated.

Each function records the attributes and arrays that it relied on in `used`.
"""

from contextlib import suppress
from fractions import Fraction
from typing import Any

import h5py
import numpy as np

from egodata_assets.core.records.manifest import Outcome
from egodata_assets.core.records.time import as_rate
from egodata_assets.sources.readers.field_names import instruction_columns
from egodata_assets.sources.readers.hdf5_files import (
    Arrays,
    attribute,
    attribute_name,
    json_attribute,
    missing_filters,
    require_readable,
)
from egodata_assets.sources.readers.outcomes import FAILURE_FLAGS, SUCCESS_FLAGS, as_flag, worst_outcome

_RATE_ATTRIBUTES = ("fps", "frame_rate", "control_freq", "frequency")


def stated_rate_hz(episode: h5py.Group, used: dict[str, str]) -> Fraction | None:
    """Return the control rate from the simulator's settings or a rate attribute, or None if there is none."""
    demos = episode.parent
    arguments = json_attribute(demos, "env_args")
    candidates: list[tuple[Any, str, Any]] = []
    with suppress(KeyError, TypeError):
        candidates.append((demos, "env_args", arguments["env_kwargs"]["control_freq"]))
    with suppress(KeyError, TypeError, ZeroDivisionError):
        simulation = arguments["sim_args"]
        candidates.append((demos, "env_args", round(1 / (simulation["dt"] * simulation["decimation"]), 6)))
    candidates.append((demos, "env_info", json_attribute(demos, "env_info").get("control_freq")))  # robosuite's own
    candidates += [
        (owner, name, attribute(owner, name)) for owner in (episode, demos, episode.file) for name in _RATE_ATTRIBUTES
    ]
    for owner, name, value in (candidate for candidate in candidates if candidate[2] is not None):
        with suppress(TypeError, ValueError, ZeroDivisionError):
            rate, used[attribute_name(owner, name)] = as_rate(value), "the rate"
            return rate
    return None


def is_simulated(episode: h5py.Group, used: dict[str, str]) -> bool:
    """Return whether the episode has a true `sim` attribute, or the metadata of Isaac Lab or robosuite."""
    arguments = json_attribute(episode.parent, "env_args")
    if (flag := as_flag(attribute(episode.file, "sim"))) is not None:
        used[attribute_name(episode.file, "sim")] = "whether it is simulated"
    is_isaac_lab = "sim_args" in arguments or "initial_state" in episode  # its early versions write no `sim_args`
    is_robosuite = "model_file" in episode.attrs or "control_freq" in (arguments.get("env_kwargs") or {})
    return bool(flag or is_isaac_lab or is_robosuite)


def read_tasks(episode: h5py.Group, arrays: Arrays, count: int, used: dict[str, str]) -> list[str]:
    """Return the instruction as a list of one, or one for each step, or an empty list.

    `arrays` are the episode's, by their paths within it.
    """
    texts = {name: array for name, array in arrays.items() if h5py.check_string_dtype(array.dtype)}
    for array in (texts[name] for name in [*instruction_columns(texts), *texts.keys() & {"language_raw"}]):
        if array.size in (1, count) and not missing_filters(array):
            tasks = [text.decode(errors="replace") for text in np.ravel(np.array(require_readable(array)[()], object))]
            if any(task.strip() for task in tasks):
                used[array.name] = "the task"
                return tasks
    candidates = [
        (episode, "ep_meta", json_attribute(episode, "ep_meta").get("lang")),  # RoboCasa's
        *((episode, name, attribute(episode, name)) for name in instruction_columns(episode.attrs)),
        (episode.parent, "problem_info", json_attribute(episode.parent, "problem_info").get("language_instruction")),
    ]
    for group in (episode.parent, episode.file):
        candidates += [(group, name, attribute(group, name)) for name in instruction_columns(group.attrs)]
    for owner, name, task in candidates:
        if isinstance(task, str) and task.strip():
            used[attribute_name(owner, name)] = "the task"
            return [task]
    return []


def flagged_outcome(episode: h5py.Group, used: dict[str, str]) -> Outcome | None:
    """Return the outcome from success and failure flags, stored as attributes or scalar arrays, or None.

    DROID has both flags and sets neither on a timeout, so a false success is a failure only if there is no other flag.
    """
    flags: dict[bool, list[bool]] = {True: [], False: []}  # success flags under True, failure flags under False
    for name in (*SUCCESS_FLAGS, *FAILURE_FLAGS):
        source, value = attribute_name(episode, name), attribute(episode, name)
        if value is None and isinstance(array := episode.get(name), h5py.Dataset) and array.size == 1:
            source, value = array.name, require_readable(array)[()]
        if (flag := as_flag(value)) is not None:
            flags[name in SUCCESS_FLAGS].append(flag)
            used[source] = "the outcome"
    if (flag := as_flag(json_attribute(episode, "metadata").get("completed"))) is not None:  # RoboTurk's
        flags[True].append(flag)
        used[attribute_name(episode, "metadata")] = "the outcome"
    has_failed = any(flags[False]) or (not all(flags[True]) and not flags[False])
    return worst_outcome(Outcome.FAILURE if has_failed else None, Outcome.SUCCESS if any(flags[True]) else None)
