"""The capture manifest: what the people who made a recording say about it."""

import re
import unicodedata
from collections.abc import Mapping
from decimal import Decimal
from enum import StrEnum
from functools import lru_cache
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, AliasChoices, BeforeValidator, Field, JsonValue, model_validator

from egodata_assets.core.errors import nearest
from egodata_assets.core.records.answers import CONSENT_KEYS, read_consent
from egodata_assets.core.records.base import Name, Origin, is_unset
from egodata_assets.core.records.geometry import CalibrationSource, Geometry, RotationFields
from egodata_assets.core.records.lags import STATED_LAG, stated_lags, stated_text
from egodata_assets.core.records.provenance import Provenance
from egodata_assets.core.records.rights import Moment, Rights
from egodata_assets.core.records.time import Rate
from egodata_assets.core.records.user_input import CapturePath, Listed, UserInput, lower

Seconds = Annotated[Decimal, Field(ge=0, le=10**8)]


class Outcome(StrEnum):
    """The result of an attempt."""

    SUCCESS = "success"
    FAILURE = "failure"
    INTERRUPTED = "interrupted"
    UNKNOWN = "unknown"


class Architecture(StrEnum):
    """The way in which a game session was captured."""

    ENGINE_RECORDER = "engine_recorder"
    INSTRUMENTED_REPLAY = "instrumented_replay"
    CAPTURE_CARD = "capture_card"


def _sha256(text: str) -> str:
    digits = text.lower().removeprefix("sha256:")
    if not re.fullmatch("[0-9a-f]{64}", digits):
        raise ValueError(f"is {text!r}, not a SHA-256 checksum. Give the 64 hex digits that `sha256sum` prints.")
    return digits


def channel_orders(text: str) -> dict[str, Literal["rgb", "bgr"]]:
    """Parse `bgr` or `rgb, cam_wrist=bgr` into orders by camera. The one for every other camera is under ""."""
    orders: dict[str, Literal["rgb", "bgr"]] = {}
    for item in filter(str.strip, re.split("[,;]", text)):
        camera, _, order = (word.strip() for word in item.rpartition("="))
        if order.lower() not in ("rgb", "bgr") or camera in orders:
            raise ValueError(f"is {text!r}. Give `rgb` or `bgr`, or one for each camera, as in `top=rgb, wrist=bgr`.")
        orders[camera] = "rgb" if order.lower() == "rgb" else "bgr"
    return orders


def _channel_order(value: object) -> str:
    text = ",".join(f"{key}={order}" for key, order in value.items()) if isinstance(value, dict) else str(value)
    return ",".join(f"{camera}={order}" if camera else order for camera, order in sorted(channel_orders(text).items()))


def _video_lag(value: object) -> str:
    text = ",".join(f"{key}={lag}" for key, lag in value.items()) if isinstance(value, dict) else str(value)
    return stated_text(stated_lags(text))


def _topics(value: object) -> str:
    names = map(str, value) if isinstance(value, list) else re.split("[,;]", str(value))
    return ",".join(sorted({name.strip() for name in names} - {""}))


WrittenOutcome = Annotated[Outcome, BeforeValidator(lower)]


class TimeColumn(UserInput):
    """A table's time column, and its unit."""

    column: str
    unit: Literal["s", "ms", "us", "ns"]


class PairedTime(TimeColumn):
    """A column that gives each row's time on a second clock."""

    clock: str


class StreamSource(UserInput):
    """A manifest's entry for one stream: its file, and what the file does not say about itself."""

    path: CapturePath
    sha256: Annotated[str, AfterValidator(_sha256)] | None = None
    size_bytes: int | None = None
    clock: str | None = None
    origin: Origin | None = None
    chapters: tuple[CapturePath, ...] = ()  # the files that continue it
    stabilised: bool = False
    fixed: bool = False  # a camera that should never move
    hindsight: bool = False  # its values were computed from later samples too
    calibration: CalibrationSource | None = None
    calibrations: tuple[CalibrationSource, ...] = ()  # of a recording with several cameras
    # For a sensor table or a folder of pictures:
    kind: Annotated[str, BeforeValidator(lower)] | None = None
    time: TimeColumn | None = None
    arrival: TimeColumn | None = None  # on the same clock
    paired: PairedTime | None = None
    rotation: RotationFields | None = None
    fps: Rate | None = None  # of a folder of pictures
    units: dict[str, str] = {}
    frame: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_a_path(cls, values: Any) -> Any:
        return {"path": values} if isinstance(values, str) else values

    @property
    def all_calibrations(self) -> tuple[CalibrationSource, ...]:
        """Return `calibration` and `calibrations` together."""
        return (self.calibration, *self.calibrations) if self.calibration else self.calibrations


class StatedMoment(UserInput):
    """A time within an episode, with an optional reason."""

    at_s: Seconds
    reason: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_a_time(cls, values: Any) -> Any:
        return values if isinstance(values, dict | cls) else {"at_s": values}


Moments = Annotated[
    tuple[StatedMoment, ...], BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
]


class EpisodeBounds(UserInput):
    """A manifest's entry for one episode, in seconds from the take's start."""

    id: Name | None = None
    start_s: Seconds
    end_s: Seconds
    task: str | None = None
    outcome: WrittenOutcome | None = None
    objects: Listed = ()
    terminal_state: str | None = None
    retries: str | None = None  # an episode of this take, or another's whole id
    failure_onset: Moments = ()
    recovery: Moments = ()
    takeover: Moments = ()

    @model_validator(mode="after")
    def _runs_forward(self) -> Self:
        if self.end_s - self.start_s < Decimal("1e-6"):
            raise ValueError(f"ends at {self.end_s} s, not after its start at {self.start_s} s. Correct the bounds.")
        for moment in (*self.failure_onset, *self.recovery, *self.takeover):
            if not self.start_s <= moment.at_s <= self.end_s:
                raise ValueError(f"has a moment at {moment.at_s} s, outside its bounds. Count from the take's start.")
        return self


class OperationalEvent(UserInput):
    """An event during recording, such as a restart, a remount, a battery change or a safety stop."""

    kind: str = Field(validation_alias=AliasChoices("kind", "type", "event"))
    at_s: Seconds | None = Field(None, validation_alias=AliasChoices("at_s", "time_s"))
    note: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_a_word(cls, values: Any) -> Any:
        return {"kind": values} if isinstance(values, str) else values


class Engine(UserInput):
    """The clock of a game session."""

    tick_hz: Rate
    fps: Rate | None = None
    pts_to_tick: CapturePath | None = None
    delay_ms: Annotated[float, Field(ge=-10_000, le=10_000)] | None = None  # of a capture card, from a flash test


_IDENTIFYING = re.compile(
    r"^(contributor|environment|device)$|serial|"
    r"(^|_)(operator|participant|wearer|player|annotator|email|site|location|address|city|gps)(_?(id|name))?$"
)


@lru_cache
def is_identifying(key: str) -> bool:
    """Return whether a key's values name a person, a place or one device. `a+b` does if either part does."""
    return any(_IDENTIFYING.search(part) for part in re.split(r"\s*\+\s*", key))


class Manifest(UserInput):
    """The description of a capture by the people who recorded it."""

    id: Name | None = None
    program: Name | None = None
    task: str | None = None
    outcome: WrittenOutcome | None = None
    contributor: str | None = None
    session: str | None = None
    environment: str | None = None
    device: str | None = None
    mount: str | None = None
    firmware: str | None = None
    # Of a main camera that has no calibration. The field of view is across the picture's longer side.
    camera_fov_deg: Annotated[float, Field(ge=5, le=240)] | None = Field(None, exclude_if=is_unset)
    camera_lens: Annotated[Literal["pinhole", "fisheye"], BeforeValidator(lower)] | None = Field(
        None, exclude_if=is_unset
    )
    camera_fixed: bool | None = Field(None, exclude_if=is_unset)  # the main stream's `fixed`, for a plain video
    objects: Listed = ()
    protocol_version: str | None = None
    attempt: Annotated[int, Field(ge=0)] | None = None
    stop_reason: str | None = None
    architecture: Annotated[Architecture, BeforeValidator(lower)] | None = None
    master: str | None = None
    channel_order: Annotated[str, BeforeValidator(_channel_order)] | None = None
    time_by_arrival: Annotated[str, BeforeValidator(_topics)] | None = None  # topics of a bag, or `all`
    video_lag_ms: Annotated[str, BeforeValidator(_video_lag)] | None = Field(None, exclude_if=lambda lag: not lag)
    rights: Rights = ()
    rights_expire: Moment | None = None
    events: tuple[OperationalEvent, ...] = ()
    streams: dict[Name, StreamSource] = {}
    episodes: tuple[EpisodeBounds, ...] = ()
    engine: Engine | None = None
    geometry: Geometry = Geometry()
    provenance: Provenance | None = None
    extra: dict[str, JsonValue] = {}  # the team's own keys

    @property
    def listed_paths(self) -> list[str]:
        """Return every path that the manifest names: recordings, the tick look-up table and calibrations."""
        table = [self.engine.pts_to_tick] if self.engine and self.engine.pts_to_tick else []
        recordings = [path for source in self.streams.values() for path in (source.path, *source.chapters)]
        return list(dict.fromkeys([*recordings, *table, *self.calibration_paths]))

    @property
    def calibration_paths(self) -> list[str]:
        """Return the paths of the streams' calibration files."""
        return [
            calibration.path
            for source in self.streams.values()
            for calibration in source.all_calibrations
            if calibration.path
        ]

    @property
    def authorization(self) -> str | None:
        """Return the authorization under which a game was recorded, if one is stated."""
        return self._extra_text("authorization", "authorization_id")

    @property
    def consent(self) -> str | None:
        """Return the reference to a consent form, a policy or an authorization. A plain yes or no is not one."""
        candidates = (*map(self._extra_text, (*CONSENT_KEYS, "policy")), self.authorization)
        return next((text for text in candidates if text and read_consent(text) not in ("yes", "no")), None)

    def identifiers(self, found_in_files: Mapping[str, str]) -> dict[str, str]:
        """Return the values that name a person, a place or one device, by key. A game's map is not a place."""
        return {
            key: value.strip()
            for key, value in (dict(found_in_files) | self.plain()).items()
            if is_identifying(key) and value.strip() and not (self.engine and key == "environment")
        }

    def _extra_text(self, *keys: str) -> str | None:
        return next((value for key in keys if isinstance(value := self.extra.get(key), str) and value.strip()), None)

    def plain(self) -> dict[str, str]:
        """Return the keys with a single value, as text. `--where` and a split's `hold_out` use these."""
        extra = {key: value for key, value in self.extra.items() if isinstance(value, str | bool)}
        known = {key: getattr(self, key) for key in PLAIN_KEYS} | {"objects": ", ".join(self.objects)}
        known["provenance"] = self.provenance and self.provenance.kind
        return {
            key: str(value).lower() if isinstance(value, bool) else str(value)
            for key, value in (extra | known).items()
            if value not in (None, "")
        }


STRUCTURED_KEYS = ("rights", "events", "streams", "episodes", "engine", "geometry", "provenance", "extra")
PLAIN_KEYS = tuple(key for key in Manifest.model_fields if key not in STRUCTURED_KEYS)

_OTHER_SPELLINGS = {
    "capture_id": "id",
    "contributor_id": "contributor",
    "session_id": "session",
    "device_id": "device",
    "environment_id": "environment",
    "protocol": "protocol_version",
    "firmware_version": "firmware",
    "operational_events": "events",
}


def manifest_key(written: str) -> str:
    """Normalize a key: `Protocol version` becomes `protocol_version`, and `Session ID` becomes `session`."""
    key = re.sub(r"[\s_-]+", "_", written.strip().lower())
    return _OTHER_SPELLINGS.get(key, key)


def suggest_key(key: str) -> str | None:
    """Return the known key that `key` seems to misspell, or None if it is known or resembles none."""
    candidates = [
        known for known in Manifest.model_fields if known[:1] == key[:1] or len(key) > 6
    ]  # `count` is not `mount`
    candidates = [known for known in candidates if known != STATED_LAG or "_lag" in key]  # nor is `video_tags` a lag
    anagram = next((known for known in candidates if sorted(known) == sorted(key)), None)
    return None if key in Manifest.model_fields else anagram or nearest(key, candidates, cutoff=0.75 + len(key) / 200)


@lru_cache
def person_key(contributor: str) -> str:
    """Normalize a name so that `C-014` and `c-014` are one person, and a withdrawal reaches both."""
    return " ".join(unicodedata.normalize("NFKC", contributor).casefold().split())


def fits(keys: Mapping[str, str], where: Mapping[str, str]) -> bool:
    """Return whether a capture's keys match a `--where` filter. An empty value matches a missing key."""
    wanted = {manifest_key(key): value.strip() for key, value in where.items()}
    person = wanted.pop("contributor", None)
    matches_person = person is None or person_key(person) == person_key(keys.get("contributor", ""))
    return matches_person and all(keys.get(key, "") == value for key, value in wanted.items())
