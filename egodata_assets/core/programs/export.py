"""A program's `export` section: the cameras, features and encoding of its releases."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt, model_validator

from egodata_assets.core.errors import nearest
from egodata_assets.core.programs.value_types import ManifestKey
from egodata_assets.core.records.geometry import Convention, RotationFields, TransformName
from egodata_assets.core.records.streams import ActionMeaning
from egodata_assets.core.records.time import Rate
from egodata_assets.core.records.timeline import NO_ID, Codec, Encoding, Sampling
from egodata_assets.core.records.user_input import UserInput

MAIN_CAMERA = "main"
Side = Annotated[int, Field(ge=16, le=8192, multiple_of=2)]
MAX_GOP = 30  # frames. A loader decodes from the last keyframe for each sample, so more would slow training.
_AV1_SHARE = 0.75  # below this, encoding the rest as AV1 costs more than encoding this share as H.264
FEEDBACK_KEYS = ("next.reward", "next.done", "next.success")


def _is_unset(value: object) -> bool:
    """Keep a key out of dumps until it is used, so that the digests of programs without it stay as they are."""
    return not value


def _feature_key(key: str) -> str:
    if key not in FEEDBACK_KEYS and not re.fullmatch(r"action|observation\.(?!images?\b)[\w.]+|target\.[\w.]+", key):
        raise ValueError("cannot be a feature. Name it `action`, `next.reward`, `target.NAME` or `observation.NAME`.")
    return key


class FeatureMap(UserInput):
    """The recipe for one exported feature: its stream, fields, sampling and conversion."""

    stream: str
    fields: tuple[str, ...] = ()  # in export order; by default the source's own choice, or else all
    names: tuple[str, ...] = ()
    unit: str | None = None
    units: dict[str, str] = {}  # by name, where they differ
    # By name: the value is multiplied by its `scale`, and then its `offset` is added. The units are those after that.
    scale: dict[str, float] = Field({}, exclude_if=_is_unset)
    offset: dict[str, float] = Field({}, exclude_if=_is_unset)
    meaning: ActionMeaning = ActionMeaning()
    sampling: Sampling | None = None  # None: a fast inertial, force or touch sensor is filtered, and nothing else is
    max_span_s: Annotated[float, Field(gt=0, le=10)] = 0.1  # the longest gap to interpolate across
    frame: str | None = None  # of its fields, where the stream does not say
    rotation: RotationFields | None = None  # which fields are a rotation, where the stream does not say
    rotation_as: Convention | None = None
    transform: TransformName | None = None
    pixels_of: Literal["keypoints", "boxes", "points", "gaze"] | None = None
    camera: str = MAIN_CAMERA  # the camera whose exported picture `pixels_of` refers to
    where: dict[ManifestKey, str] = {}  # applies only to captures with these manifest values
    alternatives: tuple["FeatureMap", ...] = ()  # for other devices

    @model_validator(mode="after")
    def _one_conversion(self) -> Self:
        if self.pixels_of and (self.transform or self.rotation_as):
            raise ValueError("has both `pixels_of` and a pose's conversion. Make a feature of each.")
        if 0 in self.scale.values():
            raise ValueError("has a `scale` of 0, which would erase a value. Leave it out of `fields` instead.")
        if any(alternative.alternatives for alternative in self.alternatives):
            raise ValueError("has alternatives within an alternative. Put them all in one list.")
        return self

    @property
    def choices(self) -> list["FeatureMap"]:
        """Return this mapping and its alternatives, which inherit its `names` unless they give their own."""
        return [
            choice.model_copy(update={"names": choice.names or self.names, "alternatives": ()})
            for choice in (self, *self.alternatives)
        ]


type FeatureKey = Annotated[str, AfterValidator(_feature_key)]


class DatasetMap(UserInput):
    """How one source dataset's cameras and features go onto the program's layout. `egodata merge` writes it."""

    cameras: dict[Annotated[str, Field(pattern=r"^\w+$")], str] = {}  # in place of the program's
    features: dict[FeatureKey, FeatureMap] = {}
    without: tuple[str, ...] = ()
    source_rate_hz: Rate | None = None
    confirmed_by: str | None = None  # who vouches that its values agree with the others', so a build takes them


class DepthMap(UserInput):
    """The recipe for one exported depth stream."""

    stream: str
    camera: str = MAIN_CAMERA  # the stream whose pixels it lines up with
    metres_per_unit: Annotated[float, Field(gt=0)] | None = None  # where its format does not say


SegmentId = Annotated[int, Field(ge=0, lt=NO_ID)]
Colour = Annotated[str, Field(pattern=r"^#([0-9a-fA-F]{2}){3,4}$")]


class SegmentationMap(UserInput):
    """The recipe for one exported segmentation, from a stream of maps or from mask and polygon labels."""

    stream: str | None = None
    labels: bool = False
    camera: str = MAIN_CAMERA  # the stream whose pixels it lines up with
    classes: dict[SegmentId, str] = {}  # the name of each exported id
    ids: dict[int | Colour, SegmentId] = {}  # for the source's colours, and its numbers that do not fit 16 bits
    channel: Annotated[int, Field(ge=0, le=3)] | None = None  # that has the ids, if a map has several
    upright: bool | None = None  # whether it lines up with a turned camera's upright picture, and not its stored one

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if bool(self.stream) == self.labels:
            raise ValueError("needs either a `stream` or `labels: true`.")
        if self.labels and (self.ids or self.channel is not None or self.upright is not None):
            raise ValueError("is drawn from labels, so it takes no `ids`, `channel` or `upright`.")
        if self.labels and (0 in self.classes or len({*self.classes.values()}) < len(self.classes)):
            raise ValueError("is drawn from labels, so 0 is what no label covers, and each class needs one id from 1.")
        if len({*self.ids.values()}) < len(self.ids):
            raise ValueError("gives two values the same id under `ids`, which would merge them. Give each its own.")
        return self


class GrootProfile(UserInput):
    """The settings of the GR00T export."""

    embodiment_tag: Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*$")] = "new_embodiment"
    checkpoint: str = "nvidia/GR00T-N1.7-3B"
    action_horizon: Annotated[int, Field(ge=1, le=40)] = 16
    groups: dict[Annotated[str, Field(pattern=r"^\w+$")], tuple[str, ...]] = {}  # names in the state and the action
    relative: tuple[str, ...] = ()  # groups of joint targets or poses that the model learns from the current state


class WebDatasetProfile(UserInput):
    """The settings of the WebDataset export."""

    clip_s: Annotated[float, Field(gt=0, le=2000)] = 30  # the longest that a sample may be


class CameraFraming(UserInput):
    """The rectification and crop of one camera's picture."""

    rectify_fov_deg: Annotated[float, Field(ge=5, le=160)] | None = None
    crop: tuple[NonNegativeInt, NonNegativeInt, Annotated[int, Field(ge=2)], Annotated[int, Field(ge=2)]] | None = None


class ExportProfile(UserInput):
    """A program's `export` section: the cameras, features and encoding of its releases."""

    camera: Annotated[str, Field(pattern=r"^\w+$")] = "head"
    cameras: dict[Annotated[str, Field(pattern=r"^\w+$")], str] = {}
    all_cameras: bool = False
    source_features: bool = True
    tables: tuple[str, ...] = ()
    audio: bool = False
    width: Side | None = None
    height: Side | None = None
    max_side: Side = 640
    fps: Annotated[Rate | None, BeforeValidator(lambda value: None if value == "native" else value)] = None
    framing: dict[str, CameraFraming] = {}  # by a camera's stream
    crf: Annotated[int, Field(ge=1, le=51)] = 21
    gop: Annotated[int, Field(ge=1, le=MAX_GOP)] = 2
    preset: Literal["ultrafast", "superfast", "veryfast", "faster", "fast", "medium"] = "superfast"
    video_file_mb: Annotated[float, Field(gt=0)] = 200
    data_file_mb: Annotated[float, Field(gt=0)] = 100
    episodes_per_shard: Annotated[int, Field(ge=1)] | None = Field(None, exclude_if=_is_unset)
    features: dict[FeatureKey, FeatureMap] = {}
    without: tuple[str, ...] = Field((), exclude_if=_is_unset)  # the source's own features that are not exported
    datasets: dict[str, DatasetMap] = Field({}, exclude_if=_is_unset)  # by the `dataset` key of a capture
    depth: dict[Annotated[str, Field(pattern=r"^\w+$")], DepthMap] = {}
    segmentation: dict[Annotated[str, Field(pattern=r"^\w+$")], SegmentationMap] = Field({}, exclude_if=_is_unset)
    optional: tuple[str, ...] = ()  # keys that are masked in a capture that lacks them
    commands: tuple[str, ...] = ()
    codec: Codec = "h264"  # of the LeRobot export. Unless the program names it, `codec_for` follows the clips.
    groot: GrootProfile = GrootProfile()
    webdataset: WebDatasetProfile = Field(WebDatasetProfile(), exclude_if=WebDatasetProfile().__eq__)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.width is None) != (self.height is None):
            raise ValueError("gives only one of width and height. Give both, or neither to keep the source's size.")
        maps = (self.features, *(dataset.features for dataset in self.datasets.values()))
        actions = [choice for features in maps if "action" in features for choice in features["action"].choices]
        if any(action.sampling not in (None, "latest") for action in actions):
            raise ValueError(
                "would filter or interpolate `action`, making commands that nobody gave. Remove `sampling`."
            )
        pictures = {**self.depth_maps, **self.segmentation_maps}
        mapped = [*self.features, *pictures, *(f"observation.images.{name}" for name in self.cameras)]
        mapped += ["action", "observation.state", *FEEDBACK_KEYS] * self.source_features
        for key in (key for key in self.optional if key not in mapped and not self.datasets):  # those bring their own
            hint = f"The nearest is `{nearest(key, mapped)}`." if mapped else "Map it under `features`."
            raise ValueError(f"has `{key}` under `optional`, and does not map it. {hint}")
        for key in self.features.keys() & pictures.keys():
            raise ValueError(f"has `{key}` both as a feature and as depth or segmentation. Rename one.")
        return self

    @property
    def may_lack(self) -> tuple[str, ...]:
        """Return the keys that a capture may lack: `optional`, and the reward keys, which many sources omit."""
        return (*self.optional, *FEEDBACK_KEYS)

    @property
    def named_streams(self) -> set[str]:
        """Return the streams that `features` and `tables` name."""
        return {*self.tables, *(choice.stream for feature in self.features.values() for choice in feature.choices)}

    @property
    def depth_maps(self) -> dict[str, DepthMap]:
        """Return the depth streams by their key in an export."""
        return {f"observation.depth.{name}": depth for name, depth in self.depth.items()}

    @property
    def segmentation_maps(self) -> dict[str, SegmentationMap]:
        """Return the segmentations by their key in an export."""
        return {f"observation.segmentation.{name}": recipe for name, recipe in self.segmentation.items()}

    @property
    def encoding(self) -> Encoding:
        """Return the video encoder's settings."""
        return Encoding(crf=self.crf, gop=self.gop, preset=self.preset)

    @property
    def longest_copied_gop(self) -> int:
        """Return how far apart a source's keyframes may be for its packets to be copied, or 0 if none may be.

        A program that names a setting of the encoder gets what it names.
        """
        named = self.model_fields_set
        return 0 if named & {"crf", "preset"} else self.gop if "gop" in named else MAX_GOP

    def may_copy(self, codec: str) -> bool:
        """Return whether a clip may keep a source's packets in this codec."""
        return self.longest_copied_gop > 0 and (codec == "h264" or self.codec_for(1) == codec)

    def codec_for(self, av1_share: float) -> Codec:
        """Return the codec of a release's LeRobot export, given the share of its steps whose clips are AV1."""
        return "av1" if "codec" not in self.model_fields_set and av1_share >= _AV1_SHARE else self.codec
