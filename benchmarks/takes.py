"""Healthy takes from a seed, held in memory so that a fault can be planted before they are written."""

import hashlib
import json
from dataclasses import dataclass, field

import av
import numpy as np
import polars as pl
import yaml
from scipy.spatial.transform import Rotation

from benchmarks import motion
from egodata_assets_tests import factories as make

FPS, IMU_HZ = 30, 200
_FILMS = {}  # most faults leave the video as it is, and filming is slow


def scenery(chance, size):
    """Blocks of colour, twice the picture's width, to pan across."""
    width, height = size
    return np.kron(chance.integers(30, 220, (height // 8, width // 4, 3), np.uint8), np.ones((8, 8, 1), np.uint8))


@dataclass
class Take:
    seed: int
    seconds: int = 4
    size: tuple = (128, 96)
    lost_frames: range = range(0)
    edits: dict = field(default_factory=dict)  # by frame: a function of the picture
    shows: dict = field(default_factory=dict)  # by frame: the frame whose picture it has

    def __post_init__(self):
        self.chance = np.random.default_rng(self.seed)
        self.scene = scenery(self.chance, self.size)
        self.fill()

    def picture(self, frame):
        left = self.shows.get(frame, frame) * 3 % self.size[0]
        return np.ascontiguousarray(self.edits.get(frame, np.asarray)(self.scene[:, left : left + self.size[0]]))

    @property
    def frames(self):
        return [frame for frame in range(self.seconds * FPS) if frame not in self.lost_frames]


class Worn(Take):
    """A head camera with an IMU and a tracked pose on its clock."""

    def fill(self):
        time = np.arange(self.seconds * IMU_HZ) / IMU_HZ
        noise = lambda scale: self.chance.normal(0, scale, len(time))  # noqa: E731
        self.imu = {
            "t": time,
            "gx": np.sin(5 * time) + noise(0.01),
            "ax": noise(0.1),
            "ay": noise(0.1),
            "az": 9.81 + noise(0.1),
        }
        self.pose = {"t": time.copy(), "x": 0.3 * np.sin(time), "joint": np.cos(time)}
        self.small_frames = range(0)
        self.program = {
            "streams": {"imu": {"ranges": {"ax": [-50, 50]}}, "pose": {}, "joints": {}},
            "thresholds": {"min_sharpness": 0.3},
            "export": {"width": self.size[0], "height": self.size[1]},
        }

    def write(self, folder):
        folder.mkdir(parents=True)
        if self.small_frames:
            self._write_changing_size(folder / "take.mov")
        else:
            frames = self.frames
            make.video(
                folder / "take.mov",
                size=self.size,
                pts=frames,
                draw=lambda n: self.picture(frames[n]),
                tags={"colorspace": 6},
            )
        pl.DataFrame(self.imu).write_csv(folder / "imu.csv")
        pl.DataFrame(self.pose).select("t", "x").write_parquet(folder / "pose.parquet")
        pl.DataFrame(self.pose).select("t", "joint").write_ndjson(folder / "joints.jsonl")
        table = {"clock": "head", "time": {"column": "t", "unit": "s"}}
        streams = {
            "head": {"path": "take.mov", "sha256": hashlib.sha256((folder / "take.mov").read_bytes()).hexdigest()},
            "imu": table
            | {
                "path": "imu.csv",
                "kind": "imu",
                "units": {"gx": "rad/s", **dict.fromkeys(("ax", "ay", "az"), "m/s^2")},
            },
            "pose": table | {"path": "pose.parquet", "kind": "pose", "units": {"x": "m"}},
            "joints": table | {"path": "joints.jsonl", "kind": "state"},
        }
        manifest = {"program": "bench", "task": "Walk", "stop_reason": "finished", "streams": streams}
        (folder / "capture.yaml").write_text(yaml.safe_dump(manifest, sort_keys=False))

    def _write_changing_size(self, path):
        with av.open(str(path), "w") as container:
            stream = container.add_stream("png", rate=FPS, width=self.size[0], height=self.size[1], pix_fmt="rgb24")
            for frame in self.frames:
                picture = self.picture(frame)[:: 1 + (frame in self.small_frames), :: 1 + (frame in self.small_frames)]
                encoder = av.CodecContext.create("png", "w")
                encoder.height, encoder.width, encoder.pix_fmt = *picture.shape[:2], "rgb24"
                (packet,) = (
                    encoder.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), format="rgb24"))
                    + encoder.encode()
                )
                packet.stream, packet.pts, packet.dts, packet.time_base = (
                    stream,
                    frame,
                    frame,
                    1 / stream.codec_context.framerate,
                )
                container.mux(packet)


class Played(Take):
    """A game session with every layer. The player fires every half second, and each shot uses a round."""

    def fill(self):
        ticks = range(self.seconds * FPS)
        self.outcome = "success"
        self.logs = {
            "actions": [
                {
                    "tick": t,
                    "control_vector": [self.chance.uniform(-1, 1)],
                    "discrete_command": "fire" if t % 15 == 14 else "wait",
                }
                for t in ticks
            ],
            "state": [
                {"tick": t, "health": 100, "ammo": 9000 - t // 15, "shots": t // 15, "item": "gun"} for t in ticks
            ],
            "events": [{"tick": t, "event_type": "shot"} for t in ticks if t and t % 15 == 0],
            "camera": [
                {"tick": t, "fov_deg": 90, "fx_px": self.size[0] / 2, "projection": "perspective"} for t in ticks
            ],
            "telemetry": [{"tick": t, "frame_time_ms": self.chance.uniform(30, 36)} for t in ticks],
            "objects": [
                {"tick": t, "object_id": n, "class": "crate", "visible": t % 40 < 30} for t in ticks for n in range(2)
            ],
        }
        self.program = {
            "streams": {"actions": {"ranges": {"control_vector.0": [-1, 1]}}},
            "must_be_measured": ["actions"],
            "export": {"features": {"action": {"stream": "actions", "meaning": {"kind": "axis"}}}},
            "game": {
                "legal_commands": ["fire", "wait"],
                "state_fields": ["health"],
                "events": {"shot": "shots"},
                "effects": {"ammo": "fire", "item": "swap"},
                "success": ["health > 0"],
            },
        }

    def write(self, folder):
        frames = self.frames
        make.video(folder / "obs.mp4", len(frames), size=self.size, draw=lambda n: self.picture(frames[n]))
        pl.DataFrame({"frame_index": range(len(frames)), "tick": frames}).write_parquet(folder / "lut.parquet")
        for name, rows in self.logs.items():
            make.write_rows(folder / f"{name}.jsonl", rows)
        manifest = {
            "master_clock": "engine_tick",
            "tick_hz": FPS,
            "program": "bench",
            "video": {"path": "obs.mp4", "fps": FPS, "pts_to_tick": "lut.parquet"},
            **{name: f"{name}.jsonl" for name in self.logs},
            **dict.fromkeys(("environment", "authorization_id", "build", "capture_job", "version"), "1"),
            "architecture": "engine_recorder",
            "episodes": [{"start_s": 0, "end_s": self.seconds, "outcome": self.outcome}],
        }
        (folder / "session.json").write_text(json.dumps(manifest))


class Examined(Played):
    """With the team's own suite on its state."""

    def fill(self):
        super().fill()
        expectation = {"type": "expect_column_values_to_be_between", "kwargs": {"column": "health", "max_value": 100}}
        self.suite = {"name": "state", "expectations": [expectation]}
        self.program["streams"]["state"] = {"suite": "state.json"}


class Looked(Played):
    """The player looks around with the mouse. The camera turns on the next tick, and the picture with it."""

    def fill(self):
        super().fill()
        self.keys, self.video_lag = {}, 0
        mouse = np.repeat(self.chance.integers(-4, 5, self.seconds * FPS), 3)[: self.seconds * FPS]
        self.lefts = np.cumsum([0, *mouse])
        for action, camera in zip(self.logs["actions"], self.logs["camera"], strict=True):
            action["control_vector"] = [mouse[action["tick"]] / 4]
            camera["yaw_deg"] = float(-self.lefts[camera["tick"]] * 0.7 % 360)

    def picture(self, frame):
        shown = np.roll(self.scene, -self.lefts[max(frame - self.video_lag, 0)], axis=1)[:, : self.size[0]]
        return np.ascontiguousarray(self.edits.get(frame, np.asarray)(shown))

    def write(self, folder):
        super().write(folder)
        (folder / "session.json").write_text(json.dumps(json.loads((folder / "session.json").read_text()) | self.keys))


@dataclass
class Rigged:
    """A calibrated camera on a robot. An IMU and the joints are on its clock, and a logger has a clock of its own."""

    seed: int
    seconds: int = 24
    size: tuple = (160, 120)

    def __post_init__(self):
        self.chance = chance = np.random.default_rng(self.seed)
        self.path, self.slip, self.imu_axes = (
            motion.Path.wandering(chance, self.seconds),
            None,
            Rotation.random(rng=chance),
        )
        self.stamps_s = np.arange(self.seconds * IMU_HZ) / IMU_HZ
        self.imu_s, self.logger_s, self.latency_s = self.stamps_s.copy(), self.stamps_s + 1.25, 0.08
        self.poses = self.path.at(self.stamps_s).as_quat()
        (width, height), self.t_cam_imu = self.size, np.eye(4)
        self.t_cam_imu[:3] = np.column_stack([self.imu_axes.inv().as_matrix(), [0.02, 0, -0.01]])
        self.camera = {
            "camera_model": "pinhole",
            "intrinsics": [motion.FOCAL * width, motion.FOCAL * width, (width - 1) / 2, (height - 1) / 2],
            "distortion_model": "none",
            "resolution": [width, height],
        }
        point = {"position": [0.25, 0, 1], "frame": "head", "pixel": [0.7 * width - 0.5, height / 2 - 0.5]}
        self.calibration = {"path": "camchain.yaml", "device": "rig-1", "valid_until": "2027-01-01", "points": [point]}
        self.keys = {"device": "rig-1", "recorded_at": "2026-06-01T09:00Z"}
        features = {"observation.state": {"stream": "joints"}, "action": {"stream": "commands"}}
        self.program = {"streams": {"pose": {}}, "export": {"features": features, "width": width, "height": height}}

    def write(self, folder):
        self._film(folder / "take.mp4")
        motion.write_gcsv(
            folder / "imu.gcsv", self.stamps_s, motion.gyro(self.path, self.chance, self.imu_s, self.imu_axes)
        )
        motion.write_gcsv(folder / "logger.gcsv", self.stamps_s, motion.gyro(self.path, self.chance, self.logger_s))
        tables = {
            "joints": (("pan", "tilt", "turn"), self.path.at(self.stamps_s - self.latency_s).as_rotvec()),
            "commands": (("pan", "tilt", "turn"), self.path.at(self.stamps_s).as_rotvec()),
            "pose": (("qx", "qy", "qz", "qw"), self.poses),
        }
        streams = {
            "head": {"path": "take.mp4", "calibration": self.calibration},
            "imu": {"path": "imu.gcsv", "clock": "head"},
            "logger": "logger.gcsv",
        }
        for name, (columns, rows) in tables.items():
            pl.DataFrame(rows, columns).with_columns(t=self.stamps_s).write_parquet(folder / f"{name}.parquet")
            kind = {"joints": "state", "commands": "action"}.get(name, name)
            streams[name] = {
                "path": f"{name}.parquet",
                "kind": kind,
                "clock": "head",
                "time": {"column": "t", "unit": "s"},
            }
        (folder / "camchain.yaml").write_text(
            yaml.safe_dump({"cam0": self.camera | {"T_cam_imu": self.t_cam_imu.tolist()}})
        )
        manifest = {"program": "bench", "streams": streams, **self.keys}
        (folder / "capture.yaml").write_text(yaml.safe_dump(manifest, sort_keys=False))

    def _film(self, path):
        generator = self.chance.bit_generator
        key = (hashlib.sha256(self.path.turns.tobytes()).digest(), str(generator.state), self.size, self.slip)
        if key not in _FILMS:
            video = motion.film(self.path, self.chance, self.seconds, path, self.size, self.slip)
            _FILMS[key] = video.read_bytes(), generator.state
        data, generator.state = _FILMS[key]
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
