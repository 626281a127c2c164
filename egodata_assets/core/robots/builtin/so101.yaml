# The SO-101 follower arm. Its five joints cannot reach every orientation.
model: package://example-robot-data/robots/so_arm_description/urdf/so101.urdf
joints: [shoulder_pan, shoulder_lift, elbow_flex, wrist_flex, wrist_roll]
home: [0, -0.2, 0.2, 1.3, 0]
limits:  # the URDF's speeds are placeholders; an STS3215 at 7.4 V turns about 4.4 rad/s with no load
  shoulder_pan: {speed: 4.4}
  shoulder_lift: {speed: 4.4}
  elbow_flex: {speed: 4.4}
  wrist_flex: {speed: 4.4}
  wrist_roll: {speed: 4.4}
  gripper: {speed: 4.4}
tool: {frame: gripper_frame_link, approach: z, opens_along: x}
gripper: {joints: [gripper], closed: -0.17, open: 0.9, width_m: 0.08}
control_rate_hz: 30
