"""SRT and WebVTT cues, as narrations."""

import html
import re

from egodata_assets.core.errors import BadDataError, counted
from egodata_assets.core.tables import decode_saved_text
from egodata_assets.sources.labels.base import Draft, LabelFile, seconds

_TIMES = re.compile(r"\s*(\d\S*?)\s*-->\s*(\S*)(\s.*)?")
_LIKE_TIMES = re.compile(r"\s*\d+:\d\d[:.]\d.*(>|\d:\d\d[,.]\d)")
_SRT_MARKUP = re.compile(r"</?(?:[ibus]|font)(?:\s[^<>]*)?>|\{\\[^{}]*\}", re.IGNORECASE)
_VTT_MARKUP = re.compile(r"</?(?:[cibuv]|ruby|rt|lang)(?:[.\s][^<>]*)?>|<[\d:.]+>")
_VOICE = re.compile(r"<v[.\s]")
_TELEMETRY = re.compile(r"(?i)\[ ?(latitude|iso) ?:|\bGPS ?\(")


def has_cues(head: str) -> bool:
    return head.startswith("WEBVTT") or any(_TIMES.fullmatch(line) for line in head.splitlines()[:2])


def read(found: LabelFile, data: bytes) -> None:
    lines = re.split(r"\r\n|\r|\n", decode_saved_text(found.name, data))
    is_vtt = "".join(lines[:5]).lstrip().startswith("WEBVTT")
    found.format = "WebVTT" if is_vtt else "SRT"
    if any(_TELEMETRY.search(line) for line in lines[:20]):
        raise BadDataError(f"{found.name}: these subtitles are a camera's telemetry, and not labels. Leave it out.")
    # A line of times that is damaged still starts a cue, so that its text is not taken for the one before's.
    starts = [n for n, line in enumerate(lines) if _TIMES.fullmatch(line) or _LIKE_TIMES.match(line)]
    starts = [n for n in starts if "<" not in lines[n]]
    silent = 0
    for first, end in zip(starts, [*starts[1:], len(lines)], strict=False):
        body = lines[first + 1 : end]
        is_apart = not is_vtt or (len(body) > 1 and not body[-2].strip())
        if is_apart and end < len(lines) and body and body[-1].strip().isdecimal():
            body.pop()  # the next cue's number
        if is_vtt and "" in body:  # what follows is a note, or the next cue's name
            body = body[: body.index("")]
        text = " ".join((_VTT_MARKUP if is_vtt else _SRT_MARKUP).sub("", " ".join(body)).split())
        with found.row(place := f"line {first + 1}"):
            times = _TIMES.fullmatch(lines[first])
            start, stop = (seconds(times[n] if times else lines[first], name) for n, name in ((1, "start"), (2, "end")))
            silent += not text
            if text:
                fields = {"layer": "subtask", "kind": "narration", "text": html.unescape(text) if is_vtt else text}
                found.drafts.append(Draft(place, None, start, stop, fields))
    if is_vtt and (voices := len(_VOICE.findall(" ".join(lines)))):
        found.remarks.append(f"{found.name}: passed over the speaker's name in {counted(voices, 'voice tag')}.")
    if silent:
        found.remarks.append(f"{found.name}: passed over {counted(silent, 'cue')} with no text.")
