"""Reads an Aria device's factory calibration, which projectaria-tools rescales to the recorded image sizes."""

from typing import Any

from egodata_assets.core.records.calibration import CameraCalibration, FixedTransform, Lens, Rig

_MODELS = {"FISHEYE624": "fisheye624", "KANNALA_BRANDT_K3": "equidistant", "LINEAR": "pinhole"}


def rig_of(provider: Any) -> Rig | None:
    """Return the device's lenses and sensor poses, or None if the recording has no calibration."""
    if (device := provider.get_device_calibration()) is None:
        return None
    cameras, poses = {}, {"cpf": device.get_transform_device_cpf()}
    for label in device.get_camera_labels():
        camera = device.get_camera_calib(label)
        poses[label] = camera.get_transform_device_camera()
        if model := _MODELS.get(camera.get_model_name().name):
            terms, (width, height) = camera.get_projection_params().tolist(), camera.get_image_size().tolist()
            fx, fy, cx, cy, *distortion = [terms[0], *terms] if model == "fisheye624" else terms
            fields = {"width": width, "height": height, "matrix": ((fx, 0, cx), (0, fy, cy)), "distortion": distortion}
            readout_s = camera.get_readout_time_sec()
            cameras[label] = CameraCalibration(
                lens=Lens.model_validate({"model": model, **fields}),
                shutter="rolling" if label == "camera-rgb" else "global",
                readout_s=readout_s,
            )
    poses |= {label: device.get_imu_calib(label).get_transform_device_imu() for label in device.get_imu_labels()}
    transforms = (
        FixedTransform(into="device", out_of=sensor, matrix=pose.to_matrix().tolist()) for sensor, pose in poses.items()
    )
    return Rig(format="Aria", cameras=cameras, transforms=tuple(transforms))
