"""Label Studio's JSON. Frames count from 1, ranges include their end, and the rate is the project's, not the file's."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import product
from typing import Any

from egodata_assets.core.records.base import digest_of
from egodata_assets.core.records.labels import ATTEMPT, MOMENTS, Layer
from egodata_assets.core.records.manifest import Outcome
from egodata_assets.core.records.time import as_rate
from egodata_assets.sources.labels import label_studio_points as points
from egodata_assets.sources.labels.base import (
    Draft,
    LabelFile,
    LabelFormat,
    LabelInput,
    Outline,
    RowError,
    Work,
    number,
    whole,
)

DEFAULT_FPS = Fraction(24)
TIMELINE, BOXES = "timelinelabels", "videorectangle"
ALL_LAYERS = "timeline"  # the name of the control in our own config
_BOX = ("x", "y", "width", "height")
_REGION_KEYS = {"ranges", "sequence", "labels", TIMELINE, *points.VECTORS, "framesCount", "duration"}


def _recognizes(source: LabelInput) -> bool:
    values = source.json
    first = values[0] if isinstance(values, list) and values else values
    return isinstance(first, dict) and bool(
        first.keys() & {"annotations", "annotation", "predictions", "result", "data"}
    )


def fingerprint(value: dict[str, Any]) -> str:
    """Return a digest of a region, which is the same if it comes back unchanged."""
    ranges = [(float(span["start"]), float(span["end"])) for span in value.get("ranges", ())]
    boxes = [
        (
            float(box["frame"]),
            bool(box.get("enabled")),
            [round(float(box.get(k, 0)), 3) for k in (*_BOX, "rotation")],
        )
        for box in value.get("sequence", ())
    ]
    vertices = [keyframe["vertices"] for keyframe in value.get("sequence", ()) if "vertices" in keyframe]
    return digest_of(ranges, boxes, _texts(value), *vertices)[:16]


def _texts(value: dict[str, Any]) -> Any:
    return next(filter(None, map(value.get, (TIMELINE, "labels", *points.VECTORS))), [])


def layer_and_text(shown: str) -> tuple[str | None, str]:
    """Split a term of the exported config into its layer, if it shows one, and its text."""
    if match := re.fullmatch(r"(?s)(.*) \((task|episode|subtask|event)\)", shown):
        return match[2], match[1]
    return "episode" if shown in (ATTEMPT, *Outcome) else "event" if shown in MOMENTS else None, shown


@dataclass(frozen=True)
class _Annotation:
    """One annotation, or one prediction."""

    place: str
    video: str | None
    rate: Fraction | None
    common: dict[str, Any]
    name: str | None
    saved: str | None = None
    frame: object = None  # of the video, if the task is one picture from it


def _read(source: LabelInput, labels: LabelFile) -> None:
    values, passed_over = source.json, Counter[str]()
    for position, item in enumerate(values if isinstance(values, list) else [values], start=1):
        with labels.row(f"task {position}"):
            for work, results in _annotations(f"task {position}", item, source.fps, passed_over):
                faults = len(labels.faults)
                for index, result in enumerate(results, start=1):
                    with labels.row(place := f"{work.place}, region {index}"):
                        if (kind := result["type"]) in (TIMELINE, BOXES, *points.VECTORS):
                            labels.drafts += list(_drafts(place, work, result))
                            unread = [*result["value"].keys() - _REGION_KEYS, *["meta"] * bool(result.get("meta"))]
                            passed_over.update(f"the `{key}` of regions" for key in sorted(unread))
                        elif kind != points.KEYPOINTS or work.frame is None:
                            passed_over[f"results of type {kind}"] += 1
                with labels.row(work.place):
                    labels.drafts += list(_keypoint_drafts(work, results))
                if work.name and len(labels.faults) == faults:
                    labels.works.append(Work(work.place, work.video, work.name, work.saved))
    labels.remarks += [f"{labels.name}: passed over {what}: {count}." for what, count in passed_over.items()]


def _annotations(
    place: str, item: Any, fps: Fraction | None, passed_over: Counter[str]
) -> Iterator[tuple[_Annotation, Any]]:
    task = item["task"] if isinstance(item.get("task"), dict) else item
    data, project = task.get("data") or {}, item.get("project")
    videos = [data.get("video"), data.get("video_url"), *(v for v in data.values() if str(v).lower().endswith(".mp4"))]
    videos = [data.get("clip"), *videos] if "capture" in data else videos  # ours, whatever storage makes of its URL
    video = next((candidate for candidate in videos if isinstance(candidate, str)), None)
    video, frame = video or data.get("capture") if "frame" in data else video, data.get("frame")
    rate = fps or _configured_rate(project.get("label_config") if isinstance(project, dict) else None, data)
    annotations = item.get("annotations") or ([item["annotation"]] if item.get("annotation") else [])
    if "result" in item and "model_version" not in item:
        annotations = [item]
    # Beside a person's work, a prediction is what they started from.
    predictions = [] if annotations else [item] if "result" in item else item.get("predictions") or []
    for index, annotation in enumerate(annotations, start=1):
        if annotation.get("was_cancelled"):
            passed_over["annotations that were skipped"] += 1
            continue
        by = annotation.get("completed_by")
        by = (by.get("email") or by.get("id")) if isinstance(by, dict) else by
        common = {} if by is None else {"annotator": by if isinstance(by, str) else f"user {by}"}
        name = annotation.get("unique_id") or (annotation.get("id") and f"{task.get('id')}/{annotation['id']}")
        saved = annotation["updated_at"] if isinstance(annotation.get("updated_at"), str) else None
        name = f"annotation {name}" if name else None
        yield _Annotation(f"{place}, annotation {index}", video, rate, common, name, saved, frame), annotation["result"]
    for index, prediction in enumerate(predictions, start=1):
        if not isinstance(prediction, dict):
            continue  # an export gives only their ids
        common = {"origin": "estimate", "model": str(prediction.get("model_version") or "unnamed")}
        yield _Annotation(f"{place}, prediction {index}", video, rate, common, None, None, frame), prediction["result"]


def _configured_rate(config: str | None, data: dict[str, Any]) -> Fraction | None:
    stated = next((data[key] for key in data if key.lower() in ("fps", "framerate", "frame_rate")), None)
    if config:
        match = re.search(r"<Video\b[^>]*\bframerate\s*=\s*[\"']([^\"']*)", config, re.IGNORECASE)
        stated = DEFAULT_FPS if not match else data.get(match[1][1:]) if match[1].startswith("$") else match[1]
    return None if stated is None else _rate(stated)


def _rate(value: object) -> Fraction:
    try:
        return as_rate(value)
    except ValueError as error:
        raise RowError(f"its frame rate {error}") from None


def _drafts(place: str, work: _Annotation, result: dict[str, Any]) -> Iterator[Draft]:
    value = result["value"]
    rate = work.rate or _rate_of_boxes(value)
    if rate is None:
        raise RowError(
            "nothing says at what rate its frames are counted. Give the project's `frameRate` with --fps; "
            f"if its labelling config has none, that is {DEFAULT_FPS}"
        )
    fields = work.common | ({"confidence": number(result["score"], "score")} if result.get("score") is not None else {})
    spans: list[tuple[Fraction, Any, tuple[Outline, ...]]] = []
    if result["type"] == TIMELINE:
        name = str(result.get("from_name", "")).lower()
        fields["layer"] = name if name in list(Layer)[:4] else None
        for frames in value["ranges"]:
            first, last = (whole(frames[key], key, 1) for key in ("start", "end"))
            if last < first:
                raise RowError(f"its range runs back, from frame {first} to {last}. Correct it")
            spans.append(((first - 1) / rate, last / rate, ()))
    else:
        kind = "box" if result["type"] == BOXES else points.kind_of(value["sequence"])
        fields |= {"layer": "geometry", "kind": kind, "objects": (str(result.get("id") or _track_name(place)),)}
        spans = [(track[0].start, track[-1].end, track) for track in _tracks(value["sequence"], rate)]  # type: ignore[misc]
    texts = _texts(value) or [""]
    mark = fingerprint(value)
    for index, (text, (start, end, outlines)) in enumerate(
        product([texts] if isinstance(texts, str) else texts, spans)
    ):
        layer, text = layer_and_text(text) if result.get("from_name") == ALL_LAYERS else (None, text)
        key = f"{result.get('id') or mark}{f'#{index}' if index else ''}"
        label_fields = fields | {"text": text} | ({"layer": layer} if layer else {})
        yield Draft(place, work.video, start, end, label_fields, outlines, (100, 100), key, work.name, mark)


def _keypoint_drafts(work: _Annotation, results: Any) -> Iterator[Draft]:
    keypoints = [result for result in results if isinstance(result, dict) and result.get("type") == points.KEYPOINTS]
    for text, outline in points.skeletons(keypoints, work.frame) if keypoints and work.frame is not None else ():
        fields = work.common | {"layer": "geometry", "kind": "keypoints", "text": text}
        mark = digest_of(text, repr(outline))[:16]
        yield Draft(
            work.place, work.video, outline.start, outline.end, fields, (outline,), (100, 100), mark, work.name, mark
        )


def _track_name(place: str) -> str:
    return "track-" + "-".join(re.findall(r"\d+", place))


def _rate_of_boxes(value: dict[str, Any]) -> Fraction | None:
    """Boxes have their time beside their frame, and the video's length in both."""
    if value.get("framesCount") and number(value.get("duration") or 0, "duration") > 0:
        counted = number(value["framesCount"], "framesCount") / number(value["duration"], "duration")
    else:
        counted = None
    last = (value.get("sequence") or [{}])[-1]
    time_s = number(last.get("time") or 0, "time")
    timed = number(last["frame"], "frame") / time_s if time_s > 0 else None
    # The count is rounded to whole frames, so a time that agrees with it to within one is the better witness.
    agrees = timed and counted and abs(timed - counted) * float(value["duration"]) <= 1
    rate = timed if agrees or not counted else counted
    return _rate(f"{rate:.3f}") if rate else None


def _tracks(sequence: list[dict[str, Any]], rate: Fraction) -> Iterator[tuple[Outline, ...]]:
    """A box that is not `enabled` is the last of its stretch. A last one that is lasts to the video's end."""
    boxes, stretch = sorted(sequence, key=lambda box: whole(box["frame"], "frame", 1)), []
    frames = [whole(box["frame"], "frame", 1) - 1 for box in boxes]
    for index, (box, frame) in enumerate(zip(boxes, frames, strict=True)):
        goes_on, is_last = bool(box.get("enabled")), index + 1 == len(boxes)
        end = frame + 1 if not goes_on else None if is_last else frames[index + 1]
        fields = {
            "rotation_deg": number(box.get("rotation") or 0, "rotation"),
            "moves_on": end is not None and end > frame + 1,
            "keyframe": not box.get("auto"),
            "confidence": None if box.get("score") is None else number(box["score"], "score"),
        }
        if "vertices" in box:
            corners = points.vertices_of(box, boxes[0])
        else:
            left, top, width, height = (number(box[key], key) for key in _BOX)
            corners = (left, top, left + width, top + height)
        stretch.append(Outline(frame / rate, None if end is None else end / rate, corners, fields, True))
        if is_last or not goes_on:
            yield tuple(stretch)
            stretch = []


FORMAT = LabelFormat(
    "Label Studio",
    (".json",),
    recognizes=_recognizes,
    read=_read,
    recognizes_head=lambda source: '"from_name"' in source.head,
)
