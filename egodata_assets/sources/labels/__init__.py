"""Reads label files. A file's contents say what format it has, whatever it is called."""

from fractions import Fraction

from egodata_assets.core.errors import BadDataError, counted, some_of
from egodata_assets.sources.labels import archives, rows
from egodata_assets.sources.labels.base import LAYOUT_ERRORS, LabelFile, LabelInput, RowError
from egodata_assets.sources.labels.formats import label_formats, suffixes

__all__ = ["holds_labels", "read_labels", "suffixes"]


def holds_labels(name: str, head: bytes) -> bool:
    """Return whether a file holds labels, from its name and its first bytes."""
    if head.startswith(b"PK") and name.lower().endswith(".zip"):
        files = archives.first_files(head)
        return any(holds_labels(path, data) for path, data in files if path.lower().endswith(suffixes()))
    source = LabelInput(name, head)
    return any((label_format.recognizes_head or label_format.recognizes)(source) for label_format in label_formats())


def read_labels(name: str, data: bytes, fps: Fraction | None = None) -> LabelFile:
    """Read a label file, or a ZIP of them. `fps` is the frame rate for a format that counts frames and states none."""
    archive = archives.unpack(name, data)
    return _read_archive(name, archive, fps) if archive else _read_file(LabelInput(name, data, fps))


def _read_archive(name: str, archive: archives.Archive, fps: Fraction | None) -> LabelFile:
    """A file that cannot be read is noted as a fault, and the others are still read."""
    members, faults, skipped = dict[str, LabelFile](), list(archive.faults), list(archive.others)
    for path, data in archive.files:
        if path in members:
            faults.append(f"{name}/{path}: the ZIP has two files of this name. Rename one.")
        elif path.lower().endswith(".txt") and not holds_labels(path, data):  # a note to whoever opens it
            skipped.append(path)
        else:
            try:
                members[path] = _read_file(LabelInput(f"{name}/{path}", data, fps))
            except BadDataError as error:
                faults.append(str(error))
    formats = ", ".join(dict.fromkeys(member.format for member in members.values()))
    labels = LabelFile(name, formats, faults=faults, members=members)
    if skipped:
        listed = some_of(sorted(skipped, key=lambda path: (archives.is_clutter(path), path.count("/"), path)), 10)
        labels.remarks.append(f"{name}: passed over {counted(len(skipped), 'file')} with no labels: {listed}.")
    if not members:
        causes = faults[:5] or [f"{name}: it holds no label file. Check that it is the right file."]
        raise BadDataError(" ".join([*causes, *labels.remarks]))
    for member in members.values():
        labels.drafts += member.drafts
        labels.works += member.works
        labels.faults += member.faults
        labels.remarks += member.remarks
        labels.on_master_clock |= member.on_master_clock
        labels.is_corpus |= member.is_corpus
        member.faults, member.remarks = labels.faults, labels.remarks  # so that what an import notes is reported too
    return labels


def _read_file(source: LabelInput) -> LabelFile:
    if not source.head:
        raise BadDataError(f"{source.name}: it is empty. Export the labels again.")
    label_format = next((candidate for candidate in label_formats() if candidate.recognizes(source)), None)
    if not label_format:
        raise _unknown_format(source)
    labels = LabelFile(source.name, label_format.name)
    try:
        label_format.read(source, labels)
    except (RowError, *LAYOUT_ERRORS) as error:  # so that it never stops the inbox's other files
        raise BadDataError(
            f"{source.name}: it cannot be read as {labels.format} ({error}). Export it again."
        ) from error
    if not (labels.drafts or labels.faults or labels.works):
        raise BadDataError(
            " ".join([f"{source.name}: it holds no label.", *labels.remarks, "Check that it is the right file."])
        )
    return labels


def _unknown_format(source: LabelInput) -> BadDataError:
    if source.json_error:
        return source.json_error
    if source.json is not None:
        return BadDataError(
            f"{source.name}: it is neither Label Studio's JSON export (not JSON-MIN), Ego4D's narrations, nor rows "
            "with `start_s` and `text`. Export it as one of those."
        )
    widest = max((cells.rows[0][1] for table in source.tables for cells in table if cells.rows), key=len, default=[])
    return BadDataError(
        f"{source.name}, line 1: its columns are {some_of(heading[:30] for heading in widest) or 'none'}. "
        f"Labels need {', '.join(rows.REQUIRED_COLUMNS)}; see Label formats in the manual for the others."
    )
