"""A folder for Label Studio: videos, a task for each, and a labelling config."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from egodata_assets.capture.annotations.builder import annotations_of
from egodata_assets.capture.annotations.history import guidelines_of
from egodata_assets.capture.annotations.shapes import in_export
from egodata_assets.core.records.guidelines import Guideline
from egodata_assets.core.records.labels import ATTEMPT, MOMENTS, Label, Layer, ReviewStatus, Visibility
from egodata_assets.core.records.manifest import Outcome
from egodata_assets.labels.videos import HandOff, Video, digest_of_video
from egodata_assets.sources.labels.label_studio import ALL_LAYERS, BOXES, TIMELINE, fingerprint, layer_and_text

TASKS, CONFIG, VIDEOS = "tasks.json", "config.xml", "videos"
_ON_A_TIMELINE = ("instruction", ATTEMPT, "subtask", "event", *MOMENTS)
_TIMED = {Layer.SUBTASK: "#4d7fd1", Layer.EVENT: "#c98a1b", Layer.EPISODE: "#2b8b55", Layer.TASK: "#8a63c9"}
_AXES = (("x", "width"), ("y", "height"))
_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")

type Task = dict[str, Any]


def tasks_of(hand_off: HandOff, into: Path, url: str, *, blank: bool) -> list[Task]:
    """Write a capture's videos, and return a task for each. Unless `blank`, its labels go along as predictions."""
    state, tasks = hand_off.state, []
    current = () if blank else annotations_of(hand_off.run.lake, state).labels
    labels = [
        labelled.label for labelled in current if labelled.status is not ReviewStatus.REJECTED and not labelled.repeats
    ]
    guideline = next(reversed(guidelines_of(hand_off.run.lake, state.program)), None)
    for number, camera in enumerate(hand_off.cameras):
        for frames in hand_off.uncut():
            video = hand_off.describe("", camera, frames)
            shown_labels = (
                label for label in labels if label.shapes or not number
            )  # times go with the main camera alone
            results = [result for label in shown_labels for result in _results(label, video, guideline)]
            video = video.model_copy(
                update={"shown": {result["id"]: fingerprint(result["value"]) for result in results}}
            )
            name = f"{state.public_id}.{camera.rpartition('.')[2]}.{digest_of_video(video)[:8]}.mp4"
            hand_off.write(video.model_copy(update={"name": name}), into / VIDEOS)
            data = {
                "video": url + name,
                "clip": name,
                "fps": float(video.grid.rate_hz),
                "frames": video.frames,
                "capture": state.public_id,
                "task": state.manifest.task or next((episode.task for episode in state.episodes), None) or "",
            }
            tasks.append(
                {"data": data, "predictions": [{"model_version": "egodata", "result": results}] * bool(results)}
            )
    return tasks


def _shown(layer: Layer, text: str, guideline: Guideline | None) -> str:
    """Label Studio draws with one timeline control alone, so a term whose layer is not plain has it in brackets."""
    homes = (
        [term_layer for term_layer, terms in guideline.ontology.items() if text in terms and term_layer in _TIMED]
        if guideline
        else []
    )
    is_plain = (homes or [Layer.SUBTASK]) == [layer] and layer_and_text(text)[0] is None
    return text if is_plain else f"{text} ({layer})"


def _results(label: Label, video: Video, guideline: Guideline | None) -> list[dict[str, Any]]:
    """Return a label as Label Studio's results. One that reaches past the video has none: it would come back cut."""

    def frame(time_ns: int) -> int:
        return video.grid.first_step_from(time_ns) - video.first_step

    first, end = frame(label.start_ns), frame(label.end_ns)
    if first < 0 or first >= video.frames or end > video.frames:
        return []
    common = {"id": label.id, "to_name": "video"}
    if label.kind in _ON_A_TIMELINE:
        shown = (
            str(label.outcome or ATTEMPT) if label.kind == ATTEMPT else label.kind if label.kind in MOMENTS else None
        )
        value: dict[str, Any] = {"ranges": [{"start": first + 1, "end": max(end, first + 1)}]}
        return [
            common
            | {
                "type": TIMELINE,
                "from_name": ALL_LAYERS,
                "value": value | {TIMELINE: [shown or _shown(label.layer, label.text or label.kind, guideline)]},
            }
        ]
    if label.kind != "box" or label.stream != video.stream or any(shape.rotation_deg for shape in label.shapes):
        return []
    boxes, width, height = {}, video.framing.width / 100, video.framing.height / 100
    for shape in label.shapes:
        left, top, right, bottom = in_export(video.framing, label.kind, shape.points)
        box = {"x": left / width, "y": top / height, "width": (right - left) / width, "height": (bottom - top) / height}
        last = frame(shape.start_ns) if shape.moves_on else frame(shape.end_ns) - 1
        for at in (frame(shape.start_ns), last) if last >= frame(shape.start_ns) else ():
            if shape.visibility is not Visibility.OUT_OF_VIEW:
                boxes[at] = box | {"frame": at + 1, "enabled": True, "rotation": 0}
    # Label Studio drops all of a task's predictions over one box that leaves the picture.
    if not boxes or not all(0 <= b[at] <= b[at] + b[size] <= 100 for b in boxes.values() for at, size in _AXES):
        return []
    boxes[max(end - 1, *boxes)] = boxes[max(boxes)] | {"frame": max(end - 1, *boxes) + 1, "enabled": False}
    sequence = [box | {"time": float(box["frame"] / video.grid.rate_hz)} for box in boxes.values()]
    value = {"framesCount": video.frames, "duration": float(video.frames / video.grid.rate_hz), "sequence": sequence}
    value |= {"labels": [label.text]} if label.text else {}
    return [common | {"type": BOXES, "from_name": "box", "value": value}]


def write_project(tasks: Sequence[Task], guidelines: Sequence[Guideline], into: Path) -> None:
    """Write the tasks, the labelling config and the guidance for annotators."""
    terms: dict[str, dict[str, dict[str, str]]] = {TIMELINE: {}, BOXES: {}}  # each with the attributes of its tag
    for guideline in guidelines:
        for layer, layer_terms in guideline.ontology.items():
            for term, meaning in layer_terms.items():
                hint = {"hint": meaning} if meaning else {}
                if layer in _TIMED:
                    terms[TIMELINE][_shown(layer, term, guideline)] = hint | {"background": _TIMED[layer]}
                elif layer is Layer.GEOMETRY:
                    terms[BOXES][term] = hint
    for result in (result for task in tasks for prediction in task["predictions"] for result in prediction["result"]):
        for text in result["value"].get(TIMELINE) or result["value"].get("labels", ()):
            terms[result["type"]].setdefault(text, {})
    outcomes = [str(outcome) for outcome in Outcome if outcome is not Outcome.UNKNOWN]
    for layer, words in ((Layer.EPISODE, outcomes), (Layer.EVENT, MOMENTS)):
        terms[TIMELINE] |= {word: {"background": _TIMED[layer]} for word in words}
    (into / TASKS).write_text(json.dumps(tasks, indent=1) + "\n")
    (into / CONFIG).write_text(_config(terms), encoding="utf-8")
    if guidance := [guideline.guidance for guideline in guidelines if guideline.guidance]:
        (into / "guidance.txt").write_text("\n\n".join(guidance) + "\n", encoding="utf-8")


def _config(terms: dict[str, dict[str, dict[str, str]]]) -> str:
    view, add = ElementTree.Element("View"), ElementTree.SubElement
    add(view, "Header", value="$task")
    add(view, "Video", name="video", value="$video", frameRate="$fps", timelineHeight="200")
    controls = {TIMELINE: ("In time", "TimelineLabels", ALL_LAYERS), BOXES: ("Boxes", "Labels", "objects")}
    for kind, (heading, tag, name) in controls.items():
        if terms[kind]:
            add(view, "Header", value=heading, size="5")
            control = add(view, tag, name=name, toName="video")
            for term, more in terms[kind].items():
                add(control, "Label", {key: _NOT_XML.sub(" ", text) for key, text in ({"value": term} | more).items()})
    if terms[BOXES]:
        add(view, "VideoRectangle", name="box", toName="video")
    ElementTree.indent(view)
    return ElementTree.tostring(view, encoding="unicode") + "\n"
