"""Opens HDF5 files, lists their contents, and reads their numeric arrays."""

import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from egodata_assets.core.records.streams import FaultKind
from egodata_assets.sources.readers.base import ReadError, UnsupportedFieldError
from egodata_assets.sources.readers.pixel_arrays import is_image
from egodata_assets.sources.readers.steps import MAX_STEPS, MAX_VALUES_PER_STEP, Steps, columns_of, refuse_lfs_pointer

type Arrays = dict[str, h5py.Dataset]


@contextmanager
def open_hdf5(path: Path) -> Iterator[h5py.File]:
    """Open an HDF5 file for reading, and turn h5py's errors into `ReadError`. Links to other files are rejected."""
    try:
        with h5py.File(path, "r", locking=False) as file:
            if link := file.visititems_links(lambda name, link: name if isinstance(link, h5py.ExternalLink) else None):
                raise ReadError(f"`{link}` is a link to another file. Copy its data into this one, as `h5repack` can.")
            yield file
    except (OSError, RuntimeError, KeyError) as error:
        if isinstance(error, KeyError) and ("Unable to" not in str(error) or "doesn't exist" in str(error)):
            raise  # a missing key is not damage to the file
        raise _open_error(path, error) from None


def _open_error(path: Path, error: Exception) -> ReadError:
    if h5py.is_hdf5(path):
        cause = "it is truncated." if "truncated" in str(error) else f"it is damaged: {error}."
        return ReadError(cause, kind=FaultKind.DAMAGED)
    refuse_lfs_pointer(path, "it")
    return ReadError("it is not an HDF5 file.", kind=FaultKind.NOT_A_RECORDING)


def walk(group: h5py.Group, skip: Collection[str] = (), ancestors: tuple[h5py.Group, ...] = ()) -> Iterator[Any]:
    """Yield a group and everything below it, once for each path that leads there, except the paths in `skip`."""
    yield group
    for name in group:
        if f"{group.name.rstrip('/')}/{name}" not in skip:
            if isinstance(member := group.get(name), h5py.Dataset):
                yield member
            elif isinstance(member, h5py.Group) and member not in (*ancestors, group):  # a link may lead back up
                yield from walk(member, skip, (*ancestors, group))


def arrays_in(group: Any) -> Arrays:
    """Return a group's arrays by their paths within it. Anything that is not a group has none."""
    inner = walk(group) if isinstance(group, h5py.Group) else ()
    return {
        array.name.removeprefix(group.name).lstrip("/"): array for array in inner if isinstance(array, h5py.Dataset)
    }


def attribute_name(owner: Any, name: str) -> str:
    """Return an attribute's name for reports, as `PATH@NAME`."""
    return f"{owner.name}@{name}"


def declared_names(file: h5py.File, skip: Collection[str] = ()) -> Iterator[str]:
    """Yield the path of each array, and `PATH@NAME` for each attribute."""
    for member in walk(file, skip):
        if isinstance(member, h5py.Dataset):
            yield member.name
        yield from (attribute_name(member, name) for name in member.attrs)


def mark_rest_unread(file: h5py.File, steps: Steps, skip: Collection[str] = ()) -> None:
    """List as unread every array and attribute that `steps` has not accounted for."""
    sources = (source for stream in steps.streams for source in stream.sources)
    accounted = {*steps.used, *(item.name for item in steps.unread), *sources}
    for member in walk(file, skip):
        if isinstance(member, h5py.Dataset) and member.name not in accounted:
            if (member.size or 0) <= 1:
                steps.mark_unread(
                    member.name, "it has one value or none, and no row for each step", holds="description"
                )
            elif member.parent.name in ("/mask", "/data/mask"):
                steps.mark_unread(member.name, "it is a list of demonstrations", holds="description")
            else:
                steps.mark_unread(member.name, "it is part of no episode's steps")
        for name in (attribute_name(member, name) for name in member.attrs):
            if name not in accounted:
                steps.mark_unread(name, "it is an attribute, with no value for each step", holds="description")


def attribute(owner: Any, name: str) -> Any:
    """Return an attribute's value, with bytes decoded, or None if it is missing or h5py cannot read its type."""
    try:
        value = owner.attrs.get(name)
    except (OSError, TypeError):
        return None
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def json_attribute(owner: Any, name: str) -> dict[str, Any]:
    """Return an attribute parsed as a JSON object, or an empty dictionary if it is missing or invalid."""
    try:
        return dict(json.loads(attribute(owner, name)))
    except (ValueError, TypeError):
        return {}


def require_readable(array: h5py.Dataset) -> h5py.Dataset:
    """Return the array, or raise `ReadError` if its data is in another file or needs a missing compression plug-in."""
    if array.is_virtual or array.external:
        raise ReadError(f"`{array.name}` keeps its data in another file. Copy it into this one, as `h5repack` can.")
    try:
        require_filters(array)
    except UnsupportedFieldError as error:
        raise ReadError(f"`{array.name}` is not read: {error}.") from None
    return array


def missing_filters(array: h5py.Dataset) -> list[int]:
    """Return the ids of the compression plug-ins that the array needs and that are not installed."""
    properties = array.id.get_create_plist()
    filters = map(properties.get_filter, range(properties.get_nfilters()))
    return [number for number, *_ in filters if not h5py.h5z.filter_avail(number)]


def require_filters(array: h5py.Dataset) -> None:
    """Raise `UnsupportedFieldError` if the array needs a compression plug-in that is not installed."""
    if missing := missing_filters(array):
        raise UnsupportedFieldError(
            f"its compression is HDF5's plug-in {missing[0]}, which HDF5_PLUGIN_PATH does not have"
        )


def _require_vector(array: h5py.Dataset, count: int | None) -> None:
    """Raise `UnsupportedFieldError` unless the array is a table of numbers, with `count` rows if that is given."""
    if not array.shape:
        raise UnsupportedFieldError("it has one value or none, and no row for each step")
    if array.dtype.kind not in "fiub":
        raise UnsupportedFieldError("it holds text, bytes or records, and not plain numbers")
    if is_image(array.shape[1:]):
        raise UnsupportedFieldError("its pictures are neither in colour nor called depth")
    if len(array) > MAX_STEPS or np.prod(array.shape[1:], dtype=float) > MAX_VALUES_PER_STEP:
        raise UnsupportedFieldError(f"it has over {MAX_VALUES_PER_STEP:,} values a step, or over {MAX_STEPS:,} rows")
    require_filters(array)
    if count is not None and len(array) != count:
        # The reason has no counts, so that a release lists it once for all its episodes.
        raise UnsupportedFieldError("it does not have one row for each step")


def numeric_arrays(arrays: Arrays, steps: Steps, count: int | None = None, holds: str = "samples") -> Arrays:
    """Return the arrays that are tables of numbers, with `count` rows if that is given. List the others as unread."""
    kept = {}
    for name, array in arrays.items():
        try:
            _require_vector(array, count)
        except UnsupportedFieldError as error:
            is_scalar = (array.size or 0) <= 1
            steps.mark_unread(array.name, str(error), holds="description" if is_scalar else holds)
        else:
            kept[name] = array
    return kept


def add_table(
    steps: Steps,
    label: str,
    kind: str,
    arrays: Arrays,
    features: Mapping[str, Collection[str]] | None = None,
    **stream_fields: Any,
) -> None:
    """Add one stream with the columns of all these arrays. `features` maps each export feature to its arrays."""
    by_name = {name: columns_of(name.replace("/", "."), require_readable(array)[()]) for name, array in arrays.items()}
    columns: dict[str, NDArray[Any]] = {
        column: values for by_column in by_name.values() for column, values in by_column.items()
    }
    exports = {
        key: [column for name in names for column in by_name.get(name, ())] for key, names in (features or {}).items()
    }
    if columns:
        steps.add_vectors(
            label, kind, columns, exports, sources=tuple(array.name for array in arrays.values()), **stream_fields
        )
