"""Reads a LeRobot episode's non-image columns: state, actions, rewards, other numbers and language."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from egodata_assets.core.errors import some_of
from egodata_assets.core.records.manifest import Outcome
from egodata_assets.sources.readers import field_names
from egodata_assets.sources.readers.base import ReadError, UnsupportedFieldError
from egodata_assets.sources.readers.field_names import ACTION, STATE, SUCCESS, Roles
from egodata_assets.sources.readers.lerobot_listing import as_scalars
from egodata_assets.sources.readers.lerobot_meta import INFO
from egodata_assets.sources.readers.lerobot_rows import BOOKKEEPING, EpisodeRows
from egodata_assets.sources.readers.rows import leaves
from egodata_assets.sources.readers.steps import MAX_VALUES_PER_STEP, Steps, columns_of

_FULL_VECTOR_KEYS = {"state": STATE, "action": ACTION}  # also the default `original_key` of GR00T's groups
_NUMERIC_DTYPE = re.compile(r"b?float\d*|double|u?int\d*|bool")
_MASK = "valid.action"  # written by egodata's own exports
_ROW_NUMBERS = "__index_level_"  # the prefix of an index column that pandas saved
_DROID_OUTCOME = "is_episode_successful"

type Columns = dict[str, NDArray[np.float64]]


def label_of(key: str) -> str:
    """Return a feature's stream label: its key without `observation.` or `observation.images.`."""
    return re.sub(r"^observation\.(images\.)?", "", key)


def add_vectors(steps: Steps, episode: EpisodeRows) -> Outcome | None:
    """Add a stream for each numeric column, list the other columns as unread, and return the episode's outcome."""
    features, rows = episode.meta.features, episode.rows
    already_read = {*BOOKKEEPING, *episode.meta.keys_of("video", "image"), *steps.used}
    keys = [key for key in dict.fromkeys([*features, *rows.columns]) if key not in already_read]
    numeric = [key for key in keys if _is_numeric(rows.get_column(key, default=None), features.get(key, {}))]
    expected, vectors = field_names.roles_of(numeric), {}
    for key in keys:
        try:
            vectors[key] = _read_vector(steps, episode, key, key in numeric)
        except _NotAVectorError as error:
            if (key,) in (expected.state, expected.action):  # fail now, or this episode would block a release
                raise ReadError(f"`{key}` of {episode.episode.data} cannot be read: {error}.") from None
            steps.mark_unread(key, str(error), holds="description" if error.is_empty else _unread_kind(key, expected))
    filled = [key for key, columns in vectors.items() if np.isfinite(list(columns.values())).any()]
    roles = field_names.roles_of(key for key in vectors if key in filled or (key,) in (expected.state, expected.action))
    full_vectors = {kind: parts for kind, parts in (("state", roles.state), ("action", roles.action)) if parts}
    labels = _labels(list(vectors), full_vectors)
    for key, columns in vectors.items():
        if full_vectors.get(labels[key]) != (key,):
            # Only the full vector gets the kind `state` or `action`, or an idle gripper would look like an idle robot.
            kind = "action" if key in roles.all_actions and key not in roles.action else "table"
            exported = _exported_as(key, roles) if key in filled else None
            groups = _groups(episode, key, list(columns))
            steps.add_vectors(
                labels[key], kind, columns, {exported: list(columns)} if exported else {}, groups=groups, sources=(key,)
            )
        for kind in (kind for kind, parts in full_vectors.items() if key == parts[-1]):
            _add_full_vector(
                steps, episode, kind, {part: vectors[part] for part in full_vectors[kind]}, vectors.get(_MASK)
            )
    return _outcome(vectors)


class _NotAVectorError(UnsupportedFieldError):
    """A column that is not a numeric vector. `is_empty` says that it holds no values at all."""

    def __init__(self, reason: str, *, is_empty: bool = False) -> None:
        super().__init__(reason)
        self.is_empty = is_empty


def _unread_kind(key: str, roles: Roles) -> str:
    """Return what an unread column holds. A text column counts as state or action only if it has that exact name."""
    if key.startswith(_ROW_NUMBERS):
        return "description"
    if (kind := roles.kind_of(key)) != "table":
        return kind
    if label_of(key) in ("state", "states") and not roles.state:
        return "state"
    return "action" if key in ("action", "actions") and not roles.action else "samples"


def _is_numeric(column: pl.Series | None, feature: Mapping[str, Any]) -> bool:
    kind: Any = pl.Null if column is None else column.dtype
    while isinstance(kind, pl.List | pl.Array | pl.Extension):
        kind = kind.ext_storage() if isinstance(kind, pl.Extension) else kind.inner
    if kind == pl.Null:
        return bool(_NUMERIC_DTYPE.fullmatch(str(feature.get("dtype"))))
    return bool(kind.is_numeric() or kind == pl.Boolean)


def _read_vector(steps: Steps, episode: EpisodeRows, key: str, is_numeric: bool) -> Columns:
    """Return a column's values by name, in the shape that they really have, whatever the metadata declares."""
    feature = episode.meta.features.get(key, {})
    if key not in episode.rows.columns:
        raise _NotAVectorError(f"{INFO} declares it, and the data has no such column")
    if key.startswith(_ROW_NUMBERS):
        raise _NotAVectorError("row numbers")
    if not is_numeric:
        if all(cell in (None, "", []) for cell in episode.rows[key].to_list()):
            raise _NotAVectorError("it is empty on every row", is_empty=True)
        is_subtask = key.startswith("language_") and episode.rows[key].dtype.is_nested()
        raise _NotAVectorError(
            "import subtasks and speech as labels" if is_subtask else "it is not numbers or the task"
        )
    column = episode.rows[key]
    first = np.array(column.drop_nulls().head(1).to_list(), object)
    if first.size > MAX_VALUES_PER_STEP:
        raise _NotAVectorError(f"it has over {MAX_VALUES_PER_STEP:,} values on each step")
    declared = np.ravel(feature.get("shape") or 1).tolist()
    width = math.prod(declared) if all(isinstance(size, int) and size > 0 for size in declared) else None
    try:
        present = np.array(column.drop_nulls().to_list(), np.float64)
    except (ValueError, TypeError):
        raise _NotAVectorError("it does not have the same shape on every row") from None
    if not present.size:
        raise _NotAVectorError("it is empty on every row", is_empty=True)
    values = np.full((len(column), present.size // len(present)), np.nan)
    values[column.is_not_null().to_numpy()] = present.reshape(len(present), -1)
    if feature and width not in (None, values.shape[1]):
        steps.repairs.append(f"`{key}` is declared with {width} values, and the {values.shape[1]} that it has are read")
    names = _value_names(feature.get("names"), values.shape[1]) or list(columns_of(label_of(key), values))
    return dict(zip(names, values.T, strict=True))


def _value_names(written: Any, width: int) -> list[str] | None:
    """Return a feature's `width` value names, or None if they do not fit.

    They may be a list, lists under headings such as `motors`, or a mapping from each name to its position.
    """
    entries = list(leaves(written))
    if isinstance(written, dict) and sorted(map(str, written.values())) == sorted(map(str, range(width))):
        return sorted(written, key=lambda name: int(written[name]))
    names = [name for _, name in entries if isinstance(name, str) and name]
    if len(set(names)) < len(names) and isinstance(written, dict):  # the same joints under `left` and `right`
        names = [f"{path.rpartition('.')[0]}.{name}" for path, name in entries]
    return names if len(set(names) - {"time_ns"}) == len(names) == width else None


def _labels(keys: Sequence[str], full_vectors: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """Return a unique stream label for each key. `state` and `action` are reserved for the full vectors."""
    uses = Counter(map(label_of, keys))

    def label(key: str) -> str:
        short = label_of(key)
        if short in full_vectors:
            return short if tuple(full_vectors[short]) == (key,) else f"column.{key}"
        return short if uses[short] == 1 else key

    return {key: label(key) for key in keys}


def _exported_as(key: str, roles: Roles) -> str | None:
    """Return the feature key under which a column is exported separately, or None if it is not."""
    if feedback := next((name for name, column in roles.feedback.items() if column == key), None):
        return feedback
    if key.startswith(("observation.", "action.")):
        return None if key == STATE else key
    if (kind := roles.kind_of(key)) == "table" or key in (*roles.state, *roles.action):
        return None
    feature_key = field_names.feature_key(key, kind)
    return f"{feature_key}.other" if feature_key == STATE else feature_key


def _groups(episode: EpisodeRows, key: str, names: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """Return the named ranges that GR00T's `modality.json` defines within a column."""
    return {
        name: tuple(names[span["start"] : span["end"]])
        for section, default_key in _FULL_VECTOR_KEYS.items()
        for name, span in episode.meta.modality.get(section, {}).items()
        if "start" in span and (span.get("original_key") or default_key) == key
    }


def _add_full_vector(
    steps: Steps, episode: EpisodeRows, kind: str, parts: Mapping[str, Columns], mask: Columns | None
) -> None:
    """Add the state or the action. If it is concatenated from several columns, each of them becomes a group."""
    prefixes = {key: re.sub(r"^(observation\.)?((states?|actions?)\.)?", "", key) for key in parts}
    names = [name for columns in parts.values() for name in columns]
    are_names_unique = len(set(names)) == len(names) and not set(names) & set(prefixes.values())
    columns: Columns = {}
    groups: dict[str, tuple[str, ...]] = {}
    for key, part in parts.items():
        keeps_names = len(parts) == 1 or are_names_unique
        joined = [
            name if keeps_names or name.startswith(f"{label_of(key)}.") else f"{prefixes[key]}.{name}" for name in part
        ]
        columns |= dict(zip(joined, part.values(), strict=True))
        as_a_group = {prefixes[key].replace(".", "_"): tuple(joined)} if len(parts) > 1 else {}
        groups |= _groups(episode, key, joined) or as_a_group
    exported, stream_fields = {_FULL_VECTOR_KEYS[kind]: list(columns)}, {}
    if kind == "action" and mask and len(mask) == 1:
        columns["masked"], stream_fields["skipped_when"] = 1 - next(iter(mask.values())), "masked"
    steps.add_vectors(kind, kind, columns, exported, groups=groups, sources=tuple(parts), **stream_fields)


def _outcome(vectors: Mapping[str, Columns]) -> Outcome | None:
    """Return the outcome from DROID's flag, or a success if `next.success` ends true.

    `next.success` may be false throughout a good demonstration, as in PushT, so it never means failure.
    """
    if flags := vectors.get(_DROID_OUTCOME):
        stated = set(np.ravel(list(flags.values())))
        return Outcome.SUCCESS if stated == {1} else Outcome.FAILURE if stated == {0} else None
    flags = vectors.get(SUCCESS)
    return Outcome.SUCCESS if flags and all(values[-1] == 1 for values in flags.values()) else None


def read_tasks(steps: Steps, episode: EpisodeRows) -> Sequence[str | None]:
    """Return each step's task: GR00T's annotation, or else the one that `task_index` names, or else a column's text."""
    meta, rows, listed = episode.meta, episode.rows, episode.episode.tasks
    texts = {key: _column_texts(episode, key) for key in field_names.instruction_columns(rows.columns)}
    texts = {key: column for key, column in texts.items() if any(column)}
    annotated = [column for key, column in texts.items() if key.startswith("annotation.") and all(column)]
    indexed = _column_texts(episode, "task_index") if "task_index" in rows.columns else []
    tasks = next((column for column in (*annotated, indexed, *texts.values()) if any(column)), listed[:1])
    indices = dict.fromkeys(rows["task_index"].to_list() if indexed else ())
    if unknown := [str(index) for index in indices if index not in meta.tasks]:
        if tasks is indexed or (meta.tasks and tasks == listed[:1] and len(listed) != 1):
            raise ReadError(
                f"{episode.episode.data}: task_index {some_of(unknown)} is not among the dataset's tasks. Add it there."
            )
        if any(tasks):
            steps.repairs.append("its `task_index` names no task, so the episode's own text is taken")
    elif meta.major == 3 and any(list(meta.tasks)[int(index) : int(index) + 1] != [index] for index in indices):
        steps.repairs.append("the table of tasks is out of order, and is read by its `task_index`")
    steps.used |= {key: "the task" for key, column in texts.items() if column == list(tasks)}
    if any(indexed) and indexed != tasks:
        steps.mark_unread(
            "task_index", "its text differs from the annotation, which GR00T trains on", holds="description"
        )
    return tasks


def _column_texts(episode: EpisodeRows, key: str) -> list[str | None]:
    """Return a column's text for each step, looking up task indices. Blank cells become None."""
    cells = as_scalars(episode.rows[key]).to_list()
    if key == "task_index" or key.startswith("annotation."):
        cells = [episode.meta.tasks.get(cell) if isinstance(cell, int | float) else cell for cell in cells]  # type: ignore[arg-type]
    cells = [cell.decode(errors="replace") if isinstance(cell, bytes) else cell for cell in cells]
    return [cell if isinstance(cell, str) and cell.strip() else None for cell in cells]
