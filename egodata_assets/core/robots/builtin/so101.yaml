# The SO-101 follower arm. Its five joints cannot reach every orientation.
model: package://example-robot-data/robots/so_arm_description/urdf/so101.urdf
joints: [shoulder_pan, shoulder_lift, elbow_flex, wrist_flex, wrist_roll]
home: [0, -0.2, 0.2, 1.3, 0]
limits:  # the URDF's speeds are placeholders; by its datasheet, an STS3215 with no load turns 60° in 0.238 s at 6 V
  shoulder_pan: {speed: 4.4}
  shoulder_lift: {speed: 4.4}
  elbow_flex: {speed: 4.4}
  wrist_flex: {speed: 4.4}
  wrist_roll: {speed: 4.4}
  gripper: {speed: 4.4}
tool: {frame: gripper_frame_link, approach: z, opens_along: -x, on_fixed_finger: true}
# Measured between the tips of the URDF's meshes, which stop 2.3 mm apart. The even scale is within 3 mm of them.
gripper: {joints: [gripper], closed: -0.1745, open: 0.83, width_m: 0.08}
control_rate_hz: 30
