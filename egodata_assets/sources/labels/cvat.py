"""CVAT's XML for video. Frames count from 0 in the whole video, whatever the task's start and step."""

import io
import re
import zipfile
import zlib
from dataclasses import replace
from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from egodata_assets.core.documents import decode_text
from egodata_assets.core.errors import BadDataError
from egodata_assets.core.records.base import digest_of
from egodata_assets.core.records.labels import Visibility
from egodata_assets.sources.labels.base import Draft, Frame, LabelFile, Outline, RowError, Work, number, whole

_KINDS = {"points": "keypoints", "skeleton": "keypoints"}
_KINDS |= {tag: tag for tag in ("box", "ellipse", "mask", "polygon", "polyline")}
_LINE = " line"  # no attribute of the file's can have this name
_INSIDE_A_ZIP, _MOST_BYTES = "annotations.xml", 2**30


def unzipped(name: str, data: bytes) -> bytes | None:
    """CVAT downloads a ZIP. A workbook is one too, and gives None."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if _INSIDE_A_ZIP not in archive.namelist():
                return None
            if archive.getinfo(_INSIDE_A_ZIP).file_size > _MOST_BYTES:
                raise BadDataError(f"{name}: its annotations are over 1 GB. Export one job at a time.")
            return archive.read(_INSIDE_A_ZIP)
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError):
        raise BadDataError(f"{name}: it is not a whole ZIP file or workbook. Save it again.") from None


def read(found: LabelFile, data: bytes) -> None:
    found.format, root = "CVAT", _parsed(found.name, data)
    if root.tag != "annotations" or root.find("image") is not None or len(root.findall("meta/project/tasks/task")) > 1:
        raise BadDataError(f"{found.name}: this is not one video's tracks. Export a task or job as “CVAT for video”.")
    video = root.findtext("meta//source") or root.findtext("meta/task/name")
    try:
        width, height = (whole(root.findtext(f"meta//original_size/{s}"), s, 1) for s in ("width", "height"))
    except RowError:
        raise BadDataError(f"{found.name}: it has no `original_size`. Export it again as “CVAT for video”.") from None
    step = (
        int(match[1]) if (match := re.search(r"step=([1-9]\d{0,8})", root.findtext("meta//frame_filter") or "")) else 1
    )
    annotator = (root.findtext("meta/*/assignee/username") or "").strip()
    ids = [root.findtext(f"meta/{each}/id") for each in ("task", "job", "project")]
    work = " ".join(filter(None, ["CVAT", *ids, annotator])) if any(ids) else None
    for track in root.iter("track"):
        with found.row(f"line {track.get(_LINE)}"):
            common: dict[str, Any] = {
                "layer": "geometry",
                "text": track.attrib["label"],
                "objects": (f"track-{track.attrib['id']}",),
                **({"origin": "estimate"} if track.get("source") == "auto" else {}),
                **({"annotator": annotator} if annotator else {}),
            }
            drafts = []
            for first, outlines in _spans(track, step):
                last = next(each for each in reversed(outlines) if each.fields["visibility"] != Visibility.OUT_OF_VIEW)
                place, fields = f"line {first.get(_LINE)}", common | {"kind": _KINDS[first.tag]}
                mark = digest_of(fields, repr(outlines))[:16]  # its key too, since an export numbers tracks anew
                span, size = (outlines[0].start, last.end), (width, height)
                drafts.append(Draft(place, video, *span, fields, outlines, size, mark, work, mark))
            found.drafts += drafts
    if work and not found.faults:
        found.works.append(Work("line 1", video, work, root.findtext("meta/dumped")))


def _parsed(name: str, data: bytes) -> Element:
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


def _spans(track: Element, step: int) -> list[tuple[Element, tuple[Outline, ...]]]:
    """Each stretch in which it is in view, with the shapes that then say that it is not."""
    shapes = sorted((each for each in track if each.tag != "attribute"), key=lambda e: whole(e.get("frame"), "frame"))
    frames, spans = [whole(each.get("frame"), "frame") for each in shapes], list[tuple[Element, list[Outline]]]()
    was_outside = True
    for index, (shape, frame) in enumerate(zip(shapes, frames, strict=True)):
        if shape.tag not in _KINDS:
            raise RowError(f"its {shape.tag} on line {shape.get(_LINE)} is not a shape that egodata reads")
        following = frames[index + 1] if index + 1 < len(frames) else frame + step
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
    attributes = {each.get("name", ""): each.text or "" for each in shape.findall("attribute")}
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
        runs = [whole(each.strip(), "rle") for each in shape.get("rle", "").split(",")]
        if sum(runs) != width * height:
            raise RowError(f"its `rle` counts {sum(runs)} pixels, and the mask has {width * height:g}")
        points, fields["runs"] = [left, top, left + width, top + height], (int(width), int(height), *runs)
    else:
        points = [number(each, "points") for part in parts for each in re.split("[,;]", part.get("points", ""))]
        if shape.tag == "skeleton":
            fields["each_point"] = tuple(_visibility(part, [part]) for part in parts)
            attributes["names"] = ",".join(part.get("label", "") for part in parts)
    return Outline(Frame(frame), Frame(end), tuple(points), fields)


def _visibility(shape: Element, parts: list[Element]) -> Visibility:
    if shape.get("outside") == "1" or all(part.get("outside") == "1" for part in parts):
        return Visibility.OUT_OF_VIEW
    return Visibility.OCCLUDED if shape.get("occluded") == "1" else Visibility.VISIBLE
