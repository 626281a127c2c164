"""CVAT's XML for video. Frames count from 0 in the whole video, whatever the task's start and step."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from egodata_assets.core.documents import decode_text
from egodata_assets.core.errors import BadDataError, counted
from egodata_assets.core.records.base import digest_of
from egodata_assets.core.records.labels import Visibility
from egodata_assets.sources.labels.base import (
    Draft,
    Frame,
    LabelFile,
    LabelFormat,
    LabelInput,
    Outline,
    RowError,
    Work,
    number,
    whole,
)

_KINDS = {"points": "keypoints", "skeleton": "keypoints"}
_KINDS |= {tag: tag for tag in ("box", "ellipse", "mask", "polygon", "polyline")}
_LINE = " line"  # no attribute of the file's can have this name
_TRACK_ATTRIBUTES = {_LINE, "id", "label", "source", "group_id", "task_id", "subset"}
_SHAPE_ATTRIBUTES = {_LINE, "frame", "label", "keyframe", "outside", "occluded", "rotation", "z_order", "points"}
_SHAPE_ATTRIBUTES |= {"xtl", "ytl", "xbr", "ybr", "cx", "cy", "rx", "ry", "rle", "left", "top", "width", "height"}


@dataclass(frozen=True)
class _Task:
    video: str | None
    size: tuple[int, int]
    step: int
    annotator: str
    work: str | None
    offset: int = 0  # that a project's export adds to the numbers of its frames
    last_frame: int | None = None


def _read(source: LabelInput, labels: LabelFile) -> None:
    root = _parse_xml(source.name, source.data)
    if root.tag != "annotations" or root.find("image") is not None:
        raise BadDataError(f"{labels.name}: these are not a video's tracks. Export a task or job as “CVAT for video”.")
    try:
        tasks = _tasks_of_a_project(root) if len(root.findall("meta/project/tasks/task")) > 1 else _only_task(root)
    except RowError as error:
        raise BadDataError(f"{labels.name}: {error}. Export it again as “CVAT for video”.") from None
    never_in_view = 0
    for track in root.iter("track"):
        with labels.row(f"line {track.get(_LINE)}"):
            if not (task := tasks.get(None) or tasks.get(track.get("task_id"))):
                raise RowError("its `task_id` is none of the project's tasks. Export it again")
            drafts = list(_drafts(track, task))
            labels.drafts += drafts
            never_in_view += not drafts
    if never_in_view:
        labels.remarks.append(f"{labels.name}: passed over {counted(never_in_view, 'track')} never in view.")
    labels.remark_on_unread(
        "the elements", (element.tag for element in root if element.tag not in ("version", "meta", "track"))
    )
    labels.remark_on_unread("the XML attributes", _unread_attributes(root))
    if not labels.faults:
        dumped = root.findtext("meta/dumped")
        labels.works += [Work("line 1", task.video, task.work, dumped) for task in tasks.values() if task.work]


def _only_task(root: Element) -> dict[str | None, _Task]:
    meta = next(root.iterfind("meta"), root)
    video = meta.findtext(".//source") or meta.findtext("task/name")
    annotator = (meta.findtext("*/assignee/username") or "").strip()
    ids = [meta.findtext(f"{scope}/id") for scope in ("task", "job", "project")]
    work = " ".join(filter(None, ["CVAT", *ids, annotator])) if any(ids) else None
    return {None: _Task(video, _size(meta), _step(meta), annotator, work)}


def _tasks_of_a_project(root: Element) -> dict[str | None, _Task]:
    """A project numbers its frames on through the tasks of each subset. Each is named as its own export would be."""
    tasks, offsets = dict[str | None, _Task](), Counter[str | None]()
    for task in root.iterfind("meta/project/tasks/task"):
        video, subset, step = task.findtext("source") or task.findtext("name"), task.findtext("subset"), _step(task)
        annotator = (task.findtext("assignee/username") or "").strip()
        work = " ".join(filter(None, ["CVAT", task.findtext("id"), annotator]))
        length = whole(task.findtext("start_frame"), "start_frame") + step * whole(task.findtext("size"), "size")
        tasks[task.findtext("id") or ""] = _Task(video, _size(task), step, annotator, work, offsets[subset], length)
        offsets[subset] += length
    return tasks


def _size(meta: Element) -> tuple[int, int]:
    try:
        width, height = (whole(meta.findtext(f".//original_size/{side}"), side, 1) for side in ("width", "height"))
    except RowError:
        raise RowError("it has no `original_size`") from None
    return width, height


def _step(meta: Element) -> int:
    return int(match[1]) if (match := re.search(r"step=([1-9]\d{0,8})", meta.findtext(".//frame_filter") or "")) else 1


def _drafts(track: Element, task: _Task) -> Iterator[Draft]:
    attributes = _attributes(track) | ({"group_id": group} if (group := track.get("group_id", "0")) != "0" else {})
    common: dict[str, Any] = {
        "layer": "geometry",
        "text": track.attrib["label"],
        "objects": (f"track-{track.attrib['id']}",),
        **({"origin": "estimate"} if track.get("source") == "auto" else {}),
        **({"annotator": task.annotator} if task.annotator else {}),
        **({"attributes": attributes} if attributes else {}),
    }
    for first, outlines in _spans(track, task):
        last = next(outline for outline in reversed(outlines) if outline.fields["visibility"] != Visibility.OUT_OF_VIEW)
        place, fields = f"line {first.get(_LINE)}", common | {"kind": _KINDS[first.tag]}
        mark = digest_of(fields, repr(outlines))[:16]  # its key too, since an export numbers tracks anew
        yield Draft(place, task.video, outlines[0].start, last.end, fields, outlines, task.size, mark, task.work, mark)


def _attributes(element: Element) -> dict[str, str]:
    return {attribute.get("name", ""): attribute.text or "" for attribute in element.findall("attribute")}


def _unread_attributes(root: Element) -> Iterator[str]:
    for track in root.iter("track"):
        yield from track.attrib.keys() - _TRACK_ATTRIBUTES
        yield from (
            name
            for element in track.iter()
            if element.tag in _KINDS
            for name in element.attrib.keys() - _SHAPE_ATTRIBUTES
        )


def _parse_xml(name: str, data: bytes) -> Element:
    builder, parser = TreeBuilder(), expat.ParserCreate()

    def start(tag: str, attributes: dict[str, str]) -> None:
        builder.start(tag, attributes | {_LINE: str(parser.CurrentLineNumber)})

    def refuse(*_: object) -> None:
        raise BadDataError(f"{name}, line {parser.CurrentLineNumber}: CVAT writes no DOCTYPE. Export it again.")

    parser.StartElementHandler, parser.EndElementHandler = start, builder.end
    parser.CharacterDataHandler, parser.StartDoctypeDeclHandler = builder.data, refuse
    try:
        parser.Parse(re.sub(r"^(\s*)<\?xml[^>]*>", r"\1", decode_text(name, data)), True)
    except expat.ExpatError as error:
        cause = expat.ErrorString(error.code)
        raise BadDataError(f"{name}, line {error.lineno}: not valid XML: {cause}. Export it again.") from None
    return builder.close()


def _spans(track: Element, task: _Task) -> list[tuple[Element, tuple[Outline, ...]]]:
    """Return each stretch in which a track is in view, with the shapes after it that mark it as outside."""
    shapes = sorted(
        (element for element in track if element.tag != "attribute"), key=lambda e: whole(e.get("frame"), "frame")
    )
    frames = [whole(element.get("frame"), "frame") - task.offset for element in shapes]
    if task.last_frame is not None and not all(0 <= frame <= task.last_frame for frame in frames):
        raise RowError("it has frames outside its task. Export that task by itself")
    spans, was_outside = list[tuple[Element, list[Outline]]](), True
    for index, (shape, frame) in enumerate(zip(shapes, frames, strict=True)):
        if shape.tag not in _KINDS:
            raise RowError(f"its {shape.tag} on line {shape.get(_LINE)} is not a shape that egodata reads")
        following = frames[index + 1] if index + 1 < len(frames) else frame + task.step
        try:
            outline = _outline(shape, frame, max(following, frame + 1))
        except RowError as error:
            raise RowError(f"on line {shape.get(_LINE)}, {error}") from None
        is_outside = outline.fields["visibility"] == Visibility.OUT_OF_VIEW
        if was_outside and not is_outside:
            spans.append((shape, []))
        if spans:
            moves_on = following > frame + 1 and index + 1 < len(frames) and not is_outside and shape.tag != "mask"
            spans[-1][1].append(replace(outline, fields=outline.fields | {"moves_on": moves_on}))
        was_outside = is_outside
    return [(first, tuple(outlines)) for first, outlines in spans]


def _outline(shape: Element, frame: int, end: int) -> Outline:
    def values(*names: str) -> list[float]:
        return [number(shape.get(name), name) for name in names]

    parts = shape.findall("points") if shape.tag == "skeleton" else [shape]
    attributes = _attributes(shape) | ({"z_order": order} if (order := shape.get("z_order", "0")) != "0" else {})
    fields: dict[str, Any] = {
        "visibility": _visibility(shape, parts),
        "keyframe": shape.get("keyframe") != "0",
        "rotation_deg": number(shape.get("rotation", 0), "rotation"),
        "attributes": attributes,
    }
    if shape.tag == "box":
        points = values("xtl", "ytl", "xbr", "ybr")
    elif shape.tag == "ellipse":
        x, y, across, down = values("cx", "cy", "rx", "ry")
        points = [x - across, y - down, x + across, y + down]
    elif shape.tag == "mask":
        left, top, width, height = values("left", "top", "width", "height")
        runs = [whole(run.strip(), "rle") for run in shape.get("rle", "").split(",")]
        if sum(runs) != width * height:
            raise RowError(f"its `rle` counts {sum(runs)} pixels, and the mask has {width * height:g}")
        points, fields["runs"] = [left, top, left + width, top + height], (int(width), int(height), *runs)
    else:
        points = [
            number(coordinate, "points") for part in parts for coordinate in re.split("[,;]", part.get("points", ""))
        ]
        if shape.tag == "skeleton":
            fields["each_point"] = tuple(_visibility(part, [part]) for part in parts)
            attributes["names"] = ",".join(part.get("label", "") for part in parts)
            attributes |= {f"{p.get('label')}.{name}": value for p in parts for name, value in _attributes(p).items()}
    return Outline(Frame(frame), Frame(end), tuple(points), fields)


def _visibility(shape: Element, parts: list[Element]) -> Visibility:
    if shape.get("outside") == "1" or all(part.get("outside") == "1" for part in parts):
        return Visibility.OUT_OF_VIEW
    return Visibility.OCCLUDED if shape.get("occluded") == "1" else Visibility.VISIBLE


FORMAT = LabelFormat(
    "CVAT",
    (".xml",),
    recognizes=lambda source: source.head.startswith("<"),
    read=_read,
    recognizes_head=lambda source: bool(re.search(r"(?i)<annotations\b", source.head)),
)
