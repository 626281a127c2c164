"""Compares estimates with an Aria's own hand tracking, which Meta's library reads and projects."""

from dataclasses import dataclass, field

import numpy as np
from projectaria_tools.core import data_provider
from projectaria_tools.core.sensor_data import TimeDomain
from scipy.spatial.transform import Rotation

# The device's point for each of MediaPipe's. It has none at the base of the thumb.
_OURS = [0, *range(2, 21)]
_THEIRS = [5, 6, 7, 0, 8, 9, 10, 1, 11, 12, 13, 2, 14, 15, 16, 3, 17, 18, 19, 4]


@dataclass
class Truth:
    side: str
    pixels: np.ndarray
    points_m: np.ndarray  # in the camera's frame
    is_whole: bool  # every point is in the picture


@dataclass
class Tally:
    in_view: int = 0
    right_side: int = 0
    false: int = 0
    aligned_mm: list[float] = field(default_factory=list)  # of each hand that was found
    unscaled_mm: list[float] = field(default_factory=list)

    def add(self, truths, frames):
        """A hand is found if its points are, on average, within half of its length of the device's."""
        for true_hands, hands in zip(truths, frames, strict=True):
            self.false += sum(not any(_is_same(hand, truth) for truth in true_hands) for hand in hands)
            for truth in (truth for truth in true_hands if truth.is_whole):
                self.in_view += 1
                if hand := next((hand for hand in hands if _is_same(hand, truth)), None):
                    self.right_side += hand.side == truth.side
                    self.aligned_mm.append(_procrustes_mm(hand.joints_m[_OURS], truth.points_m, scales=True))
                    self.unscaled_mm.append(_procrustes_mm(hand.joints_m[_OURS], truth.points_m, scales=False))


def true_hands(path):
    """Returns, for each camera and frame, the hands that the device tracked nearest in time."""
    provider = data_provider.create_vrs_data_provider(str(path))
    stream = provider.get_stream_id_from_label("handtracking")
    poses = [provider.get_hand_pose_data_by_index(stream, index) for index in range(provider.get_num_data(stream))]
    times_s = np.array([pose.tracking_timestamp.total_seconds() for pose in poses])
    calibration, cameras = provider.get_device_calibration(), {}
    for label in (label for label in calibration.get_camera_labels() if label.startswith(("camera-rgb", "slam"))):
        stream, lens = provider.get_stream_id_from_label(label), calibration.get_camera_calib(label)
        stamps_s = np.array(provider.get_timestamps_ns(stream, TimeDomain.DEVICE_TIME)) / 1e9
        nearest = (poses[np.abs(times_s - stamp_s).argmin()] for stamp_s in stamps_s)
        cameras[label] = [list(_projected(pose, lens)) for pose in nearest]
    return cameras


def _projected(pose, lens):
    to_camera = lens.get_transform_device_camera().inverse().to_matrix()
    for side, hand in (("left", pose.left_hand), ("right", pose.right_hand)):
        if hand is not None:
            points_m = np.array(hand.landmark_positions_device) @ to_camera[:3, :3].T + to_camera[:3, 3]
            is_inside = [lens.project(point) is not None for point in points_m]
            if any(is_inside):
                pixels = np.array([lens.project_no_checks(point) for point in points_m[_THEIRS]])
                yield Truth(side, pixels, points_m[_THEIRS], all(is_inside))


def _is_same(hand, truth):
    length = np.linalg.norm(np.ptp(truth.pixels, axis=0))
    return np.linalg.norm(hand.pixels[_OURS] - truth.pixels, axis=1).mean() < length / 2


def _procrustes_mm(points, truth, scales):
    points, truth = points - points.mean(axis=0), truth - truth.mean(axis=0)
    points = Rotation.align_vectors(truth, points)[0].apply(points)
    scale = (points * truth).sum() / (points**2).sum() if scales else 1
    return 1000 * np.linalg.norm(scale * points - truth, axis=1).mean()
