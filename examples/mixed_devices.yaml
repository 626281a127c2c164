# One release from Project Aria and GoPro. What a device lacks is zeros, with `valid.KEY` false.
extends: ego
export:
  features:
    observation.gyro:
      stream: imu-right
      fields: [gyro_x, gyro_y, gyro_z]
      alternatives: [{stream: gyro}]
    observation.accel:
      stream: imu-right
      fields: [accel_x, accel_y, accel_z]
      alternatives: [{stream: accel}]
    observation.gaze:
      stream: eyegaze
      fields: [yaw, pitch]
      names: [yaw, pitch]
      alternatives: [{stream: general_eye_gaze, fields: [yaw_rads_cpf, pitch_rads_cpf]}]
    observation.left_hand:
      stream: handtracking
      fields: [left_wrist_x, left_wrist_y, left_wrist_z, left_index_fingertip_x, left_index_fingertip_y, left_index_fingertip_z]
    observation.right_hand:
      stream: handtracking
      fields: [right_wrist_x, right_wrist_y, right_wrist_z, right_index_fingertip_x, right_index_fingertip_y, right_index_fingertip_z]
    observation.pose:
      stream: vio_high_frequency
  optional:  # a GoPro's IMU may end before its video does
    - observation.gyro
    - observation.accel
    - observation.gaze
    - observation.left_hand
    - observation.right_hand
    - observation.pose
