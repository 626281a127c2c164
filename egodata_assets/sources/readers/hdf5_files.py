"""Opens HDF5 files, lists what they hold, and reads their arrays of numbers."""

import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from egodata_assets.core.records.streams import FaultKind
from egodata_assets.sources.readers.base import ReadError
from egodata_assets.sources.readers.pixel_arrays import is_image
from egodata_assets.sources.readers.steps import MAX_STEPS, MAX_VALUES_PER_STEP, Steps, columns_of, refuse_lfs_pointer

type Arrays = dict[str, h5py.Dataset]


@contextmanager
def opened(path: Path) -> Iterator[h5py.File]:
    try:
        with h5py.File(path, "r", locking=False) as file:
            if link := file.visititems_links(lambda name, link: name if isinstance(link, h5py.ExternalLink) else None):
                raise ReadError(f"`{link}` is a link to another file. Copy its data into this one, as `h5repack` can.")
            yield file
    except (OSError, RuntimeError, KeyError) as error:
        if isinstance(error, KeyError) and ("Unable to" not in str(error) or "doesn't exist" in str(error)):
            raise  # a name that the file lacks is no damage
        raise _why_not(path, error) from None


def _why_not(path: Path, error: Exception) -> ReadError:
    if h5py.is_hdf5(path):
        cause = "it is truncated." if "truncated" in str(error) else f"it is damaged: {error}."
        return ReadError(cause, kind=FaultKind.DAMAGED)
    refuse_lfs_pointer(path, "it")
    return ReadError("it is not an HDF5 file.", kind=FaultKind.NOT_A_RECORDING)


def members(group: h5py.Group, skip: Collection[str] = (), above: tuple[h5py.Group, ...] = ()) -> Iterator[Any]:
    """Yield a group and all below it, under every name that leads there, but for the paths in `skip`."""
    yield group
    for name in group:
        if f"{group.name.rstrip('/')}/{name}" not in skip:
            if isinstance(member := group.get(name), h5py.Dataset):
                yield member
            elif isinstance(member, h5py.Group) and member not in (*above, group):  # a link may lead back up
                yield from members(member, skip, (*above, group))


def arrays_in(group: Any) -> Arrays:
    """Return a group's arrays by their paths within it. Anything but a group has none."""
    inner = members(group) if isinstance(group, h5py.Group) else ()
    return {
        array.name.removeprefix(group.name).lstrip("/"): array for array in inner if isinstance(array, h5py.Dataset)
    }


def attribute_name(owner: Any, name: str) -> str:
    return f"{owner.name}@{name}"


def declared_names(file: h5py.File, skip: Collection[str] = ()) -> Iterator[str]:
    """Yield the path of each array, and `PATH@NAME` for each attribute."""
    for member in members(file, skip):
        if isinstance(member, h5py.Dataset):
            yield member.name
        yield from (attribute_name(member, name) for name in member.attrs)


def leave_the_rest(file: h5py.File, steps: Steps, skip: Collection[str] = ()) -> None:
    """Name the attributes and arrays that nothing has taken."""
    taken = {*steps.used, *(item.name for item in steps.unread), *(n for each in steps.streams for n in each.sources)}
    for member in members(file, skip):
        if isinstance(member, h5py.Dataset) and member.name not in taken:
            if (member.size or 0) <= 1:
                steps.leave(member.name, "it has one value or none, and no row for each step", holds="description")
            elif member.parent.name in ("/mask", "/data/mask"):
                steps.leave(member.name, "it is a list of demonstrations", holds="description")
            else:
                steps.leave(member.name, "it is part of no episode's steps")
        for name in (attribute_name(member, name) for name in member.attrs):
            if name not in taken:
                steps.leave(name, "it is an attribute, with no value for each step", holds="description")


def attribute(owner: Any, name: str) -> Any:
    """Return an attribute's value, with bytes as text, or None if it is absent or of a type that h5py lacks."""
    try:
        value = owner.attrs.get(name)
    except (OSError, TypeError):
        return None
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def json_attribute(owner: Any, name: str) -> dict[str, Any]:
    try:
        return dict(json.loads(attribute(owner, name)))
    except (ValueError, TypeError):
        return {}


def inside(array: h5py.Dataset) -> h5py.Dataset:
    """Return an array that is needed, or refuse the file if its values are out of reach."""
    if array.is_virtual or array.external:
        raise ReadError(f"`{array.name}` keeps its data in another file. Copy it into this one, as `h5repack` can.")
    if reason := why_no_filter(array):
        raise ReadError(f"`{array.name}` is not read: {reason}.")
    return array


def why_no_filter(array: h5py.Dataset) -> str | None:
    properties = array.id.get_create_plist()
    for number, *_ in map(properties.get_filter, range(properties.get_nfilters())):
        if not h5py.h5z.filter_avail(number):
            return f"its compression is HDF5's plug-in {number}, which HDF5_PLUGIN_PATH does not have"
    return None


def why_no_vector(array: h5py.Dataset) -> str | None:
    """Say why an array is no table of numbers, whatever its count of rows."""
    if not array.shape:
        return "it has one value or none, and no row for each step"
    if array.dtype.kind not in "fiub":
        return "it holds text, bytes or records, and not plain numbers"
    if is_image(array.shape[1:]):
        return "its pictures are neither in colour nor called depth"
    if len(array) > MAX_STEPS or np.prod(array.shape[1:], dtype=float) > MAX_VALUES_PER_STEP:
        return f"it has over {MAX_VALUES_PER_STEP:,} values a step, or over {MAX_STEPS:,} rows"
    return why_no_filter(array)


def usable(arrays: Arrays, steps: Steps, count: int | None = None, holds: str = "samples") -> Arrays:
    """Return the arrays of numbers, with `count` rows if that is given. The others are named as unread."""
    kept = {}
    for name, array in arrays.items():
        reason = why_no_vector(array)
        if not reason and count is not None and len(array) != count:
            reason = "it does not have one row for each step"  # with no counts, so that a release lists it once
        if reason:
            is_lone_value = (array.size or 0) <= 1
            steps.leave(array.name, reason, holds="description" if is_lone_value else holds)
        else:
            kept[name] = array
    return kept


def add_table(
    steps: Steps,
    label: str,
    kind: str,
    arrays: Arrays,
    features: Mapping[str, Collection[str]] | None = None,
    **known: Any,
) -> None:
    """Add one stream with the columns of all these arrays. `features` has the arrays of each feature."""
    by_name = {name: columns_of(name.replace("/", "."), inside(array)[()]) for name, array in arrays.items()}
    columns: dict[str, NDArray[Any]] = {column: values for own in by_name.values() for column, values in own.items()}
    exports = {
        key: [column for name in own for column in by_name.get(name, ())] for key, own in (features or {}).items()
    }
    if columns:
        steps.vectors(label, kind, columns, exports, sources=tuple(array.name for array in arrays.values()), **known)
