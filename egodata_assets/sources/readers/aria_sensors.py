"""The columns of each kind of Aria stream, keyed by projectaria-tools' name for its type."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from typing import Any

import pyarrow as pa

from egodata_assets.core.records.base import Origin

TEXT = "text"


@dataclass(frozen=True)
class Sensor:
    """One kind of Aria stream: its columns, and how to get their values from a sample."""

    kind: str
    units: dict[str, str]  # by column
    values: Callable[[Any], list[Any]]  # takes a SensorData, and gives None for values that the device marks invalid
    origin: Origin = Origin.MEASURED
    frame: str | None = None  # None means the sensor's own frame
    other_fields: tuple[pa.Field, ...] = ()  # after the columns of `units`

    @property
    def schema(self) -> pa.Schema:
        """Return the schema of the stream's table."""
        columns = [(name, pa.string() if unit == TEXT else pa.float64()) for name, unit in self.units.items()]
        return pa.schema(
            [
                ("time_ns", pa.int64()),
                ("host_time_ns", pa.int64()),
                *columns,
                *self.other_fields,
            ]
        )


def _xyz(name: str, unit: str) -> dict[str, str]:
    return {f"{name}_{axis}": unit for axis in "xyz"}


def _floats_if_valid(valid: bool, vector: Any) -> list[Any]:
    return [float(value) if valid else None for value in vector]


def _attributes(getter: str, *names: str) -> Callable[[Any], list[Any]]:
    return lambda sample: [getattr(getattr(sample, getter)(), name) for name in names]


def _imu(sample: Any) -> list[Any]:
    imu = sample.imu_data()
    return _floats_if_valid(imu.accel_valid, imu.accel_msec2) + _floats_if_valid(imu.gyro_valid, imu.gyro_radsec)


def _magnetometer(sample: Any) -> list[Any]:
    return _floats_if_valid(sample.magnetometer_data().mag_valid, sample.magnetometer_data().mag_tesla)


def _image(sample: Any) -> list[Any]:
    record = sample.image_data_and_record()[1]
    return [record.exposure_duration, record.gain]


def _hands(sample: Any) -> list[Any]:
    hands = sample.hand_pose_data()
    values: list[Any] = []
    for hand in (hands.left_hand, hands.right_hand):
        if hand is None:
            values += [None] * (len(_HANDS) // 2)
        else:
            values += _floats_if_valid(True, [hand.confidence, *chain.from_iterable(hand.landmark_positions_device)])
    return values


def _gaze(sample: Any) -> list[Any]:
    gaze = sample.eye_gaze_data()
    return _floats_if_valid(gaze.combined_gaze_valid, [gaze.yaw, gaze.pitch]) + _floats_if_valid(
        gaze.spatial_gaze_point_valid, [gaze.depth]
    )


def _vio(sample: Any) -> list[Any]:
    vio = sample.vio_data()
    pose = vio.transform_odometry_bodyimu @ vio.transform_bodyimu_device
    return _floats_if_valid(vio.status.name == "VALID", pose.to_quat_and_translation().ravel())


def _fast_vio(sample: Any) -> list[Any]:
    return _floats_if_valid(
        True, sample.vio_high_freq_data().transform_odometry_device.to_quat_and_translation().ravel()
    )


_POSE = {f"q{axis}": "1" for axis in "wxyz"} | _xyz("position", "m")
_FINGERS = ("index", "middle", "ring", "pinky")
_LANDMARKS = (  # in the device's order
    *(f"{finger}_fingertip" for finger in ("thumb", *_FINGERS)),
    *("wrist", "thumb_intermediate", "thumb_distal"),
    *(f"{finger}_{joint}" for finger in _FINGERS for joint in ("proximal", "intermediate", "distal")),
    "palm",
)
_HAND = {"confidence": "1"} | {column: unit for name in _LANDMARKS for column, unit in _xyz(name, "m").items()}
_HANDS = {f"{side}_{column}": unit for side in ("left", "right") for column, unit in _HAND.items()}

SENSORS = {
    "IMAGE": Sensor("video", {"exposure": "s", "gain": "1"}, _image),
    "IMU": Sensor("imu", _xyz("accel", "m/s^2") | _xyz("gyro", "rad/s"), _imu),
    "MAGNETOMETER": Sensor("magnetometer", _xyz("field", "T"), _magnetometer),
    "BAROMETER": Sensor(
        "barometer", {"pressure": "Pa", "temperature": "degC"}, _attributes("barometer_data", "pressure", "temperature")
    ),
    "GPS": Sensor(
        "gps",
        {"latitude": "deg", "longitude": "deg", "altitude": "m", "accuracy": "m"},
        _attributes("gps_data", "latitude", "longitude", "altitude", "accuracy"),
        frame="WGS84",
    ),
    "BLUETOOTH": Sensor("bluetooth", {"rssi": "dBm"}, _attributes("bluetooth_data", "rssi")),
    "WPS": Sensor("wifi", {"rssi": "dBm"}, _attributes("wps_data", "rssi")),
    "PPG": Sensor("ppg", {"value": "count", "led_current": "mA"}, _attributes("ppg_data", "value", "led_current_ma")),
    "TEMPERATURE": Sensor(
        "temperature",
        {"sensor": TEXT, "temperature": "degC"},
        _attributes("temperature_data", "sensor_name", "temperature_celsius"),
    ),
    "HAND_POSE": Sensor("hands", _HANDS, _hands, Origin.ESTIMATE, "device"),
    "EYE_GAZE": Sensor("gaze", {"yaw": "rad", "pitch": "rad", "depth": "m"}, _gaze, Origin.ESTIMATE, "cpf"),
    "VIO": Sensor("pose", _POSE, _vio, Origin.ESTIMATE, "T_odometry_device"),
    "VIO_HIGH_FREQ": Sensor("pose", _POSE, _fast_vio, Origin.ESTIMATE, "T_odometry_device"),
}


def sensor_for(type_name: str, label: str) -> Sensor:
    """Return the sensor for a type, or else for a label, since the bindings cannot name some types.

    An unknown sensor has no value columns, so only its times are read.
    """
    return SENSORS.get(type_name) or SENSORS.get(label.upper()) or Sensor(label, {}, lambda _: [])
