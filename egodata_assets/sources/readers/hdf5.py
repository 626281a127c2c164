"""HDF5 demonstrations: ALOHA, robomimic, LIBERO, Isaac Lab and DROID."""

import json
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from av import VideoFrame
from numpy.typing import NDArray

from egodata_assets.core.records.base import Origin
from egodata_assets.core.records.manifest import Outcome
from egodata_assets.core.records.streams import ActionMeaning, ChannelOrder, FaultKind, Reading, Unread
from egodata_assets.core.records.time import as_rate
from egodata_assets.sources.readers.base import MAX_PIXELS, Dataset, Part, Reader, ReadError, in_natural_order
from egodata_assets.sources.readers.channels import in_true_colours, stated_order
from egodata_assets.sources.readers.depth_maps import LEAST_SIDE, in_native_order, map_shape
from egodata_assets.sources.readers.steps import MAX_STEPS, MAX_VALUES_PER_STEP, Steps, columns_of, even_times_ns
from egodata_assets.sources.readers.stills import image_frame, plain_pictures

_MAGIC = b"\x89HDF\r\n\x1a\n"
_DROID_RATE_HZ = Fraction(15)
_DROID_OBSERVATIONS = ("robot_state", "timestamp", "camera_extrinsics", "camera_type", "controller_info")
_MAX_CONSTANT_VALUES = 16  # a 4 by 4 transform
_DEMOS_TO_COMPARE = 8
_USUAL_RATES_HZ = {"ALOHA": 50, "robomimic": 20}


def list_demos(names: Collection[str], fetch: Callable[[str], Path]) -> Dataset:
    """A file that does not open is one capture, whose verdict says why."""
    (name,) = names
    demos: list[str] = []
    with suppress(ReadError), opened(fetch(name)) as file:
        demos = in_natural_order(file["data"]) if isinstance(file.get("data"), h5py.Group) else []
    return Dataset([Part(demo, (name,)) for demo in demos], [])


def read(path: Path, into: Path, *, part: str = "", rate_hz: str = "", channel_order: str = "") -> Reading:
    with opened(path) as file:
        if is_droid(file):
            return read_droid(file, into)
        layout, episode, observed, actions = _episode_in(file, part)
        if not len(actions.shape) or len(actions) > MAX_STEPS:
            raise ReadError(f"`{actions.name}` has the shape {actions.shape}, which is no list of steps.")
        stated = _stated_rate_hz(file) or (as_rate(rate_hz) if rate_hz else None)
        rate = stated or Fraction(_USUAL_RATES_HZ[layout])
        steps = Steps(into, even_times_ns(len(actions), rate), rate, is_assumed=not stated)
        drawn = Origin.SIM_TRUTH if _is_simulated(file, episode) else Origin.MEASURED
        is_bottom_up = _is_bottom_up(episode)
        upright = {"mirrored": True, "turn_cw_deg": 180} if is_bottom_up else {}
        for name, array in observed.items():
            if _is_camera(name, array):
                channels = _channels_of(_camera_label(name), array, channel_order)
                pictures = plain_pictures(_frames_of(array, channels), "hdf5", **upright)
                steps.camera(_camera_label(name), pictures, drawn, channels=channels)
        maps = {name: array for name, array in observed.items() if _is_depth(name, array)}
        vectors = {name: array for name, array in observed.items() if not _is_camera(name, array) and name not in maps}
        for name in [name for name, array in vectors.items() if _is_constant(array, episode, len(actions))]:
            steps.leave(vectors.pop(name).name, "a constant, with no row for each step")
        # Isaac Lab observes its own last command, which is no measurement.
        echoes = {f"obs/{name}": vectors.pop(name) for name in list(vectors) if "action" in name}
        state = _columns(vectors, steps)
        joints = [name for name in state if name.startswith("qpos.")] if layout == "ALOHA" else list(state)
        if state:
            steps.vectors("state", "state", state, {"observation.state": joints})
        action = _columns({"action": actions}, steps)
        steps.vectors("action", "action", action, {"action": list(action)})
        others = _others(episode, [actions, *observed.values()], len(actions), steps)
        if layout == "ALOHA" and "base_action" in others:
            # Whatever its name, Mobile ALOHA reads this from the wheels' encoders as the operator pushes the base.
            base = _columns({"base_action": others.pop("base_action")}, steps)
            steps.vectors("base_velocity", "table", base, {"observation.base_velocity": list(base)})
        if rest := _columns(others | echoes, steps):
            steps.vectors("other", "table", rest)
        for name, array in maps.items():
            steps.depth(_camera_label(name), array.name, _maps_of(name, array, is_bottom_up), origin=drawn)
        return steps.reading([_task_of(episode)], outcome=_outcome_of(episode), device={"format": f"{layout} HDF5"})


def frames(
    path: Path, label: str, *, part: str = "", rate_hz: str = "", channel_order: str = ""
) -> Iterator[VideoFrame]:
    with opened(path) as file:
        cameras = {
            _camera_label(name): array for name, array in _episode_in(file, part)[2].items() if _is_camera(name, array)
        }
        yield from _frames_of(cameras[label], _channels_of(label, cameras[label], channel_order))


def depths(
    path: Path, label: str, *, part: str = "", rate_hz: str = "", channel_order: str = ""
) -> Iterator[NDArray[Any]]:
    with opened(path) as file:
        _, episode, observed, _ = _episode_in(file, part)
        name = next(name for name, array in observed.items() if _is_depth(name, array) and _camera_label(name) == label)
        yield from _maps_of(name, observed[name], _is_bottom_up(episode))


@contextmanager
def opened(path: Path) -> Iterator[h5py.File]:
    try:
        with h5py.File(path, "r", locking=False) as file:
            if link := file.visititems_links(lambda name, link: name if isinstance(link, h5py.ExternalLink) else None):
                raise ReadError(f"`{link}` is a link to another file. Copy its data into this one, as `h5repack` can.")
            yield file
    except (OSError, RuntimeError, KeyError) as error:
        with path.open("rb") as raw:
            if raw.read(8) != _MAGIC:
                raise ReadError("it is not an HDF5 file.", kind=FaultKind.NOT_A_RECORDING) from None
        cause = "it is truncated." if "truncated" in str(error) else f"it is damaged: {error}."
        raise ReadError(cause, kind=FaultKind.DAMAGED) from None


def _episode_in(file: h5py.File, part: str) -> tuple[str, h5py.Group, dict[str, h5py.Dataset], h5py.Dataset]:
    """The layout's name, the episode's group, its observations and its actions."""
    if isinstance(demos := file.get("data"), h5py.Group):
        if not part and len(demos) != 1:
            raise ReadError(
                f"it holds {len(demos)} demonstrations. Ingest it by itself, with no manifest that lists it."
            )
        layout, episode, names = "robomimic", demos[part or next(iter(demos))], ("obs", "actions")
    else:
        layout, episode, names = "ALOHA", file, ("observations", "action")
    observed, actions = (episode.get(name) if isinstance(episode, h5py.Group) else None for name in names)
    if not isinstance(actions, h5py.Dataset):
        cause = f"it has no `{names[1]}`, so it is not from ALOHA, robomimic, Isaac Lab or DROID."
        raise ReadError(cause, kind=FaultKind.NOT_A_RECORDING)
    return layout, episode, {"obs": observed} if isinstance(observed, h5py.Dataset) else _arrays(observed), actions


def _arrays(group: h5py.Group | None) -> dict[str, h5py.Dataset]:
    found: dict[str, h5py.Dataset] = {}
    if group is not None:
        group.visititems(lambda name, each: found.update({name: each}) if isinstance(each, h5py.Dataset) else None)
    return found


def _others(episode: h5py.Group, taken: list[h5py.Dataset], count: int, steps: Steps) -> dict[str, h5py.Dataset]:
    """The episode's other arrays that have a row for each step. The rest are named as unread."""
    others, unread = {}, []
    for name, array in _arrays(episode).items():
        top = name.partition("/")[0]
        if array in taken or name == "compress_len":  # ALOHA's lengths of its JPEGs, which mark their own ends
            continue
        if top in ("next_obs", "initial_state"):
            unread.append(episode[top].name)
        elif (array.shape or ())[:1] == (count,):
            others[name] = array
        else:
            unread.append(array.name)
    steps.unread += [Unread(name=name) for name in dict.fromkeys(unread)]
    return others


def _is_constant(array: h5py.Dataset, episode: h5py.Group, count: int) -> bool:
    """Such as a camera's intrinsics: small, and of one shape in every demo. A log that was cut short is neither."""
    if not array.size or not array.shape or len(array) == count or array.size > _MAX_CONSTANT_VALUES:
        return False
    if abs(len(array) - count) == 1 and array.shape != (len(array),) * 2:
        return False
    path = array.name.removeprefix(episode.name).lstrip("/")
    demos = islice(episode.parent, _DEMOS_TO_COMPARE) if episode.name != "/" else ()
    namesakes = (episode.parent.get(f"{demo}/{path}") for demo in demos)
    return all(other.shape == array.shape for other in namesakes if isinstance(other, h5py.Dataset))


def inside(array: h5py.Dataset) -> h5py.Dataset:
    if array.is_virtual or array.external:
        raise ReadError(f"`{array.name}` keeps its data in another file. Copy it into this one, as `h5repack` can.")
    return array


def _is_camera(name: str, array: h5py.Dataset) -> bool:
    is_raw = array.ndim == 4 and (array.shape[3] in (3, 4) or array.shape[1] == 3) and array.dtype == np.uint8
    return is_raw or (name.startswith("images/") and array.ndim in (1, 2))  # ALOHA pads JPEGs to one length


def _is_depth(name: str, array: h5py.Dataset) -> bool:
    return bool(array.ndim > 2 and array.dtype.kind in "fiu" and map_shape(name, array.shape[1:]))


def _is_bottom_up(episode: h5py.Group) -> bool:
    """LIBERO stores OpenGL's rows, bottom first. robomimic has turned its own over already."""
    return episode.parent.attrs.get("macros_image_convention") in ("opengl", b"opengl")


def _maps_of(name: str, array: h5py.Dataset, is_bottom_up: bool) -> Iterator[NDArray[Any]]:
    """Upright, since a stream of depth has no picture to say how it is stored."""
    if np.prod(inside(array).shape[1:], dtype=float) > MAX_PIXELS or len(array) > MAX_STEPS:
        raise ReadError(f"`{array.name}` has the shape {array.shape}, which is too large.")
    for step in range(len(array)):
        try:
            values = array[step].reshape(map_shape(name, array.shape[1:]))
        except OSError as error:
            raise ReadError(f"map {step} of `{array.name}` is damaged: {error}.", kind=FaultKind.DAMAGED) from None
        yield in_native_order(values[::-1] if is_bottom_up else values)


def _camera_label(name: str) -> str:
    return name.removeprefix("images/").replace("/", "_")


def _channels_of(label: str, array: h5py.Dataset, channel_order: str) -> ChannelOrder | None:
    """Tell the order from the traces of the program that wrote the file, unless the manifest states it."""
    if stated := stated_order(label, channel_order):
        return stated
    if array.ndim == 4:
        is_from_a_driver = "data" not in array.file and not array.file.attrs.get("sim")
        return ChannelOrder(order="rgb", assumed_because="ALOHA's cameras give RGB") if is_from_a_driver else None
    # Both hand RGB to OpenCV's encoder, which takes it for BGR. Their loaders undo that by decoding with OpenCV.
    if "compress_len" in array.file:
        return ChannelOrder(order="bgr", assumed_because="`compress_len` marks ALOHA's recorder, which stores BGR")
    if array.dtype.kind == "S":
        return ChannelOrder(order="bgr", assumed_because="RoboTwin stores BGR in such strings of one length")
    return ChannelOrder(order="rgb", assumed_because="it has no `compress_len`, so its pictures may be ordinary ones")


def _frames_of(array: h5py.Dataset, channels: ChannelOrder | None) -> Iterator[VideoFrame]:
    if np.prod(inside(array).shape[1:3], dtype=float) > MAX_PIXELS:
        raise ReadError(f"`{array.name}` has more than {MAX_PIXELS // 10**6} megapixels a frame.")
    for step in range(len(array)):
        if array.ndim == 4:
            pixels = array[step][..., :3] if array.shape[3] in (3, 4) else array[step].transpose(1, 2, 0)
            frame = VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")
        else:
            frame = image_frame(bytes(array[step]), f"frame {step} of {array.name}")
        yield in_true_colours(frame, channels)


def _columns(arrays: dict[str, h5py.Dataset], steps: Steps) -> dict[str, Any]:
    columns: dict[str, Any] = {}
    for name, array in arrays.items():
        is_small = (
            array.ndim and len(array) <= MAX_STEPS and np.prod(array.shape[1:], dtype=float) <= MAX_VALUES_PER_STEP
        )
        is_picture = array.ndim > 2 and sorted(array.shape[1:])[-2] >= LEAST_SIDE
        if array.dtype.kind in "fiub" and is_small and not is_picture:
            columns |= columns_of(name.replace("/", "."), inside(array)[()])
        else:
            steps.leave(array.name, "")
    return columns


def _settings(attributes: Any, name: str) -> dict[str, Any]:
    try:
        return dict(json.loads(attributes[name]))
    except (KeyError, ValueError, TypeError):
        return {}


def _env_args(file: h5py.File) -> dict[str, Any]:
    return _settings(file["data"].attrs, "env_args") if "data" in file else {}


def _stated_rate_hz(file: h5py.File) -> Fraction | None:
    arguments = _env_args(file)
    for rate in (
        lambda: arguments["env_kwargs"]["control_freq"],
        lambda: round(1 / (arguments["sim_args"]["dt"] * arguments["sim_args"]["decimation"]), 6),
        lambda: file.attrs["fps"],
    ):
        with suppress(KeyError, TypeError, ValueError, ZeroDivisionError):
            return as_rate(rate())  # type: ignore[no-untyped-call]
    return None


def _is_simulated(file: h5py.File, episode: h5py.Group) -> bool:
    arguments = _env_args(file)
    is_isaac_lab = "sim_args" in arguments or "initial_state" in episode  # its early versions write no `sim_args`
    return bool(file.attrs.get("sim") or is_isaac_lab or "control_freq" in arguments.get("env_kwargs", {}))


def _task_of(episode: h5py.Group) -> str | None:
    task = episode.attrs.get("current_task") or _settings(episode.attrs, "ep_meta").get("lang")
    task = task or _settings(episode.parent.attrs, "problem_info").get("language_instruction")  # LIBERO's
    return task.decode(errors="replace") if isinstance(task, bytes) else task if isinstance(task, str) else None


def _outcome_of(episode: h5py.Group) -> Outcome | None:
    success = episode.attrs.get("success")
    if not isinstance(success, int | np.integer | np.bool_):
        return None
    # DROID has a button for each. A take that ran out its horizon had neither pressed.
    return Outcome.SUCCESS if success else Outcome.FAILURE if episode.attrs.get("failure", True) else None


def is_droid(file: h5py.File) -> bool:
    return "observation/robot_state" in file and "observation/timestamp/control/step_start" in file


def read_droid(file: h5py.File, into: Path, add_cameras: Callable[[Steps], None] = lambda _: None) -> Reading:
    """A step's time is when it began. Every capture and receive time is kept under `timestamps`."""
    steps = Steps(
        into, inside(file["observation/timestamp/control/step_start"])[()].astype(np.int64) * 10**6, _DROID_RATE_HZ
    )
    add_cameras(steps)
    commands = {name: array for name, array in _arrays(file.get("action")).items() if "/" not in name}
    for label, arrays, joints in (
        ("state", _arrays(file["observation/robot_state"]), "joint_positions."),
        ("action", commands, "joint_position."),
    ):
        columns = _columns(arrays, steps)
        names = [*(name for name in columns if name.startswith(joints)), *columns.keys() & {"gripper_position"}]
        units = {name: "rad" if name.startswith(joints) else "normalized" for name in names}
        meaning = (
            ActionMeaning(kind="joint_position", reference="absolute", gripper="closed_high")
            if label == "action"
            else None
        )
        known: dict[str, Any] = {"units": units, "meaning": meaning}
        if meaning and (skipped := file.get("observation/timestamp/skip_action")) is not None:
            columns["skip_action"], known["skipped_when"] = inside(skipped)[()], "skip_action"
        steps.vectors(label, label, columns, {"action" if meaning else "observation.state": names}, **known)
    steps.vectors("timestamps", "timestamps", _columns(_arrays(file["observation/timestamp"]), steps))
    if extrinsics := _columns(_arrays(file.get("observation/camera_extrinsics")), steps):
        steps.vectors("camera_extrinsics", "calibration", extrinsics)
    if controller := _columns(_arrays(file.get("observation/controller_info")), steps):
        steps.vectors("controller", "table", controller)
    steps.unread += [
        Unread(name=each.name)
        for group, known in (("observation", _DROID_OBSERVATIONS), ("action", commands))
        for name, each in file.get(group, {}).items()
        if name not in known
    ]
    return steps.reading([_task_of(file)], outcome=_outcome_of(file), device={"format": "DROID HDF5"})


READER = Reader(
    "hdf5",
    5,
    (".h5", ".hdf5"),
    read,
    frames,
    program="teleop",
    list_parts=list_demos,
    takes_rate=True,
    takes_channel_order=True,
    depths=depths,
)
