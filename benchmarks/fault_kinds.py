"""Each kind of fault that `make faults` plants in a generated take, with the gate that must find it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from benchmarks.takes import FPS, IMU_HZ, Examined, Looked, Played, Rigged, Worn

TAKES = (Worn, Played, Examined, Looked, Rigged)
FAULTS = []


@dataclass(frozen=True)
class Fault:
    name: str
    take: type
    gate: str
    disposition: str
    is_local: bool
    plant: Callable  # gets the take and a frame; a local fault may give the frame at which it shows instead


def fault(take, gate, disposition, is_local=True):
    return lambda plant: FAULTS.append(Fault(plant.__name__, take, gate, disposition, is_local, plant))


def samples_from(frame, seconds):
    first = round(frame * IMU_HZ / FPS)
    return slice(first, first + round(seconds * IMU_HZ))


def paint(take, frame, edit):
    take.edits = dict.fromkeys(range(frame, frame + 40), edit)


def change(take, log, ticks, **values):
    for row in take.logs[log]:
        row.update(values if row["tick"] in ticks else {})


def drop(take, log, ticks):
    take.logs[log] = [row for row in take.logs[log] if row["tick"] not in ticks]


@fault(Worn, "longest_gap", "repeat")
def frames_lost(take, frame):
    take.lost_frames = range(frame, frame + 25)


@fault(Worn, "frozen_picture", "repeat")
def camera_frozen(take, frame):
    take.shows = dict.fromkeys(range(frame, frame + 25), frame - 1)


@fault(Worn, "repeated_pictures", "repair")
def one_frame_doubled(take, frame):
    take.shows = {frame: frame - 1}


@fault(Worn, "true_rate", "repeat", is_local=False)
def camera_at_half_its_rate(take, frame):
    take.shows = {shown: shown - 1 for shown in take.frames[1::2]}
    take.program["streams"]["main"] = {"rate_hz": FPS}


@fault(Worn, "covered_lens", "repeat")
def lens_covered(take, frame):
    paint(take, frame, lambda picture: take.chance.integers(0, 10, picture.shape, np.uint8))


@fault(Worn, "exposure", "repeat")
def washed_out(take, frame):
    paint(take, frame, lambda picture: np.minimum(picture.astype(int) * 8, 255).astype(np.uint8))


@fault(Worn, "blur", "repeat")
def out_of_focus(take, frame):
    paint(
        take, frame, lambda picture: np.mean([np.roll(picture, n, axis=1) for n in range(16)], axis=0).astype(np.uint8)
    )


@fault(Worn, "constant_size", "repair")
def resolution_halved(take, frame):
    take.small_frames = range(frame, frame + 20)


@fault(Worn, "longest_gap", "repeat")
def imu_dropout(take, frame):
    take.imu = {name: np.delete(values, samples_from(frame, 0.8)) for name, values in take.imu.items()}


@fault(Worn, "missing_values", "repeat")
def imu_nan(take, frame):
    take.imu["ay"][samples_from(frame, 0.1)] = np.nan


@fault(Worn, "missing_values", "repeat")
def pose_infinite(take, frame):
    take.pose["x"][samples_from(frame, 0.01)] = np.inf


@fault(Worn, "value_range", "quarantine")
def imu_spike(take, frame):
    take.imu["ax"][samples_from(frame, 0.005)] = 300


@fault(Worn, "stuck_channels", "repeat")
def channel_stuck(take, frame):
    take.imu["ay"][samples_from(frame, 2.1)] = 0.01


@fault(Worn, "saturation", "repeat")
def gyro_saturated(take, frame):
    take.imu["gx"][samples_from(frame, 0.1)] = 8.7


@fault(Worn, "tracking_jumps", "quarantine")
def tracker_jumps(take, frame):
    take.pose["x"][samples_from(frame, 9)] += 1.5


@fault(Worn, "stalled_values", "quarantine")
def tracker_repeats_its_last_value(take, frame):
    stalled = samples_from(frame, 0.6)
    take.pose["joint"][stalled] = take.pose["joint"][stalled.start - 1]


@fault(Worn, "plausible_units", "quarantine", is_local=False)
def degrees_called_radians(take, frame):
    take.imu["gx"] *= 57.3


@fault(Worn, "plausible_units", "quarantine", is_local=False)
def g_called_si(take, frame):
    take.imu["az"] /= 9.81


@fault(Worn, "clock_resets", "quarantine", is_local=False)
def logger_restarts(take, frame):
    take.imu = {
        name: np.concatenate([values[samples_from(0, frame / FPS)], values]) for name, values in take.imu.items()
    }


@fault(Worn, "jitter", "repair", is_local=False)
def bursty_stamps(take, frame):
    take.imu["t"][::4] += 0.9 / IMU_HZ


@fault(Worn, "joints_move", "quarantine", is_local=False)
def joints_never_logged(take, frame):
    take.pose["joint"][:] = 0


@fault(Played, "longest_gap", "repeat")
def engine_drops_frames(take, frame):
    take.lost_frames = range(frame, frame + 25)


@fault(Played, "action_on_every_tick", "repeat")
def actions_lost(take, frame):
    drop(take, "actions", range(frame, frame + 3))


@fault(Played, "legal_actions", "quarantine")
def unknown_command(take, frame):
    change(take, "actions", [frame], discrete_command="noclip")


@fault(Played, "legal_actions", "quarantine")
def stick_past_its_stop(take, frame):
    change(take, "actions", [frame], control_vector=[4.0])


@fault(Played, "effects_have_actions", "quarantine")
def item_changes_with_no_action(take, frame):
    change(take, "state", range(frame, 9999), item="axe")


@fault(Played, "state_schema", "quarantine")
def number_becomes_text(take, frame):
    change(take, "state", [frame], health="full")


@fault(Played, "state_schema", "quarantine")
def state_field_absent(take, frame):
    change(take, "state", [frame], health=None)


@fault(Played, "object_identity", "quarantine")
def id_reused_for_another_class(take, frame):
    change(take, "objects", range(frame, 9999), **{"class": "barrel"})


@fault(Played, "object_identity", "quarantine")
def two_objects_with_one_id(take, frame):
    take.logs["objects"][2 * frame + 1] |= {"object_id": 0, "visible": None}


@fault(Played, "camera_model", "quarantine")
def zoom_without_intrinsics(take, frame):
    change(take, "camera", range(frame, frame + 9), fov_deg=40)


@fault(Played, "camera_model", "quarantine")
def wrong_projection(take, frame):
    change(take, "camera", [frame], projection="orthographic")


@fault(Played, "rows_for_each_frame", "quarantine")
def camera_poses_lost(take, frame):
    drop(take, "camera", range(frame, frame + 5))
    return frame + 1  # a pose may be one frame old


@fault(Played, "rows_for_each_frame", "quarantine")
def state_log_ends_early(take, frame):
    drop(take, "state", range(frame, 9999))
    return frame + 1


@fault(Played, "events_reconcile", "quarantine")
def event_a_tick_late(take, frame):
    change(take, "events", [frame // 15 * 15], tick=frame // 15 * 15 + 1)
    return frame // 15 * 15


@fault(Played, "events_reconcile", "quarantine")
def event_lost(take, frame):
    drop(take, "events", [frame // 15 * 15])
    return frame // 15 * 15


@fault(Played, "task_success", "quarantine")
def success_though_dead(take, frame):
    change(take, "state", range(frame, 9999), health=0)
    return take.frames[-1]


@fault(Played, "frame_times", "quarantine", is_local=False)
def machine_throttles(take, frame):
    change(take, "telemetry", range(frame, 9999), frame_time_ms=70)


@fault(Examined, "own_suite", "quarantine", is_local=False)
def breaks_the_teams_suite(take, frame):
    change(take, "state", [frame], health=250)


@fault(Looked, "action_lag", "quarantine", is_local=False)
def actions_a_tick_late(take, frame):
    controls = [row["control_vector"] for row in take.logs["actions"]]
    for row in take.logs["actions"][1:]:
        row["control_vector"] = controls[row["tick"] - 1]


@fault(Looked, "video_lag", "quarantine", is_local=False)
def picture_two_frames_behind(take, frame):
    take.video_lag = 2


@fault(Looked, "capture_delay", "repair", is_local=False)
def capture_card_adds_four_frames(take, frame):
    take.video_lag, take.keys = 4, {"architecture": "capture_card", "episodes": [{"start_s": 0, "end_s": 3}]}


@fault(Rigged, "measured_offsets", "repair", is_local=False)
def logger_starts_early(take, frame):
    take.logger_s -= 5


@fault(Rigged, "one_clock", "quarantine", is_local=False)
def imu_200_ms_off_its_claimed_clock(take, frame):
    take.imu_s += 0.2


@fault(Rigged, "clock_steps", "quarantine", is_local=False)
def logger_loses_samples_and_counts_on(take, frame):
    take.logger_s[take.logger_s > 12] += 0.3


@fault(Rigged, "sync_residual", "quarantine", is_local=False)
def logger_speeds_up(take, frame):
    take.logger_s += 0.02 * ((take.stamps_s - 12) / 12) ** 2
    take.program["thresholds"] = {"sync_ms": 3}


@fault(Rigged, "command_latency", "quarantine", is_local=False)
def joints_move_before_their_commands(take, frame):
    take.latency_s = -0.2


@fault(Rigged, "mount_slip", "quarantine", is_local=False)
def mount_slips(take, frame):
    take.slip = (12, Rotation.from_rotvec([0, 0, 25], degrees=True))


@fault(Rigged, "no_reflections", "quarantine", is_local=False)
def one_axis_flipped(take, frame):
    take.t_cam_imu[0] *= -1


@fault(Rigged, "transform_scale", "quarantine", is_local=False)
def millimetres_as_metres(take, frame):
    take.t_cam_imu[:3, 3] *= 1000


@fault(Rigged, "transforms_agree", "quarantine", is_local=False)
def manifest_contradicts_the_calibration(take, frame):
    rows = np.column_stack([take.t_cam_imu[:3, :3], [0.2, 0, 0]]).tolist()
    take.keys["geometry"] = {"transforms": {"T_camera_imu": {"unit": "m", "matrix": rows}}}


@fault(Rigged, "unit_rotations", "quarantine")
def quaternions_halved(take, frame):
    take.poses[samples_from(frame, 0.2)] /= 2


@fault(Rigged, "calibration_holds", "quarantine")
def remounted(take, frame):
    take.keys["events"] = [{"kind": "remount", "at_s": frame / FPS}]


@fault(Rigged, "calibration_size", "quarantine", is_local=False)
def intrinsics_of_the_full_sensor(take, frame):
    take.camera["resolution"] = [2880, 2880]


@fault(Rigged, "reprojection", "quarantine", is_local=False)
def focal_length_a_tenth_off(take, frame):
    take.camera["intrinsics"][0] *= 1.1
