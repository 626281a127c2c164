"""SRT and WebVTT cues, as narrations."""

import html
import re
from fractions import Fraction
from itertools import zip_longest

from egodata_assets.core.errors import BadDataError, counted
from egodata_assets.sources.labels.base import Draft, LabelFile, LabelFormat, LabelInput, RowError, seconds

# Also a damaged line of times, so that its text is not taken for that of the cue before.
_TIMES = r"[ \t]*(?:\d\S*[ \t]*-->|\d+:\d\d[:.]\d.*(?:>|\d:\d\d[,.]\d))[^<\n]*$"
_VTT_CUE, _SRT_CUE = re.compile(rf"(?m)^(?P<times>{_TIMES})"), re.compile(rf"(?m)^(?: *\d+\s*\n)?(?P<times>{_TIMES})")
# SRT has no escapes, so only its real tags go: `put <cup> down` keeps its words.
_SRT_MARKUP = re.compile(r"</?(?:[ibus]|font)(?:\s[^<>]*)?>|\{\\[^{}]*\}", re.IGNORECASE)
_TELEMETRY = re.compile(r"(?i)\[ ?(latitude|iso) ?:|\bGPS ?\(")
_SUFFIXES = (".srt", ".vtt")


def has_cues(head: str) -> bool:
    """Return whether a text starts as subtitles do."""
    first_lines = [line for line in head.splitlines() if line.strip()][:2]
    return head.startswith("WEBVTT") or any("-->" in line and _VTT_CUE.match(line) for line in first_lines)


def _is_subtitles(source: LabelInput) -> bool:
    return has_cues(source.head) or (source.name.lower().endswith(_SUFFIXES) and not source.head.startswith(("{", "[")))


def _read(source: LabelInput, labels: LabelFile) -> None:
    """The library gets one cue at a time, since it would drop a damaged one without naming its line."""
    is_vtt = labels.format == WEBVTT.name
    if any(_TELEMETRY.search(line) for line in source.text.split("\n", 20)[:20]):
        raise BadDataError(f"{labels.name}: these subtitles are a camera's telemetry, and not labels. Leave it out.")
    cues = list((_VTT_CUE if is_vtt else _SRT_CUE).finditer(source.text))
    line, counted_to, empty_cues = 1, 0, 0
    for cue, following in zip_longest(cues, cues[1:]):
        line, counted_to = line + source.text.count("\n", counted_to, cue.start("times")), cue.start("times")
        body = source.text[cue.end() : following.start() if following else None]
        if not body.strip():
            empty_cues += 1
            continue
        with labels.row(place := f"line {line}"):
            start_s, end_s, text = _parse_cue(cue["times"], body, is_vtt)
            empty_cues += not text
            if text:
                fields = {"layer": "subtask", "kind": "narration", "text": text}
                labels.drafts.append(Draft(place, None, start_s, end_s, fields))
    if is_vtt and (voices := len(re.findall(r"<v[.\s]", source.text))):
        labels.remarks.append(f"{labels.name}: passed over the speaker's name in {counted(voices, 'voice tag')}.")
    if empty_cues:
        labels.remarks.append(f"{labels.name}: passed over {counted(empty_cues, 'cue')} with no text.")


def _parse_cue(times: str, body: str, is_vtt: bool) -> tuple[Fraction, Fraction, str]:
    import webvtt  # commands that read no subtitles start sooner without it

    body = body if is_vtt else re.sub(r"\n\s*\n", "\n", body)  # only in WebVTT does a blank line end the text
    # WebVTT's times are SRT's with a point and optional hours, and people's files mix the two.
    try:
        caption = webvtt.from_buffer([f"WEBVTT\n\n{times.replace(',', '.')}{body}"], format="vtt").captions[0]
    except (IndexError, webvtt.errors.MalformedFileError, webvtt.errors.MalformedCaptionError):
        example = "00:01.500 --> 00:03.000" if is_vtt else "00:00:01,500 --> 00:00:03,000"
        raise RowError(f"{times.strip()[:60]!r} is not a start and an end. Write them as in {example}") from None
    text = html.unescape(caption.text) if is_vtt else _SRT_MARKUP.sub("", caption.raw_text)
    return seconds(caption.start, "start"), seconds(caption.end, "end"), " ".join(text.split())


def _has_times(source: LabelInput) -> bool:
    return source.name.lower().endswith(_SUFFIXES) or bool(re.search(r"\d\d[,.]\d{1,3} *-->", source.head))


WEBVTT = LabelFormat("WebVTT", (".vtt",), recognizes=lambda source: source.head.startswith("WEBVTT"), read=_read)
SRT = LabelFormat("SRT", (".srt",), recognizes=_is_subtitles, read=_read, recognizes_head=_has_times)
