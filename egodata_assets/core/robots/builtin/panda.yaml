# The Franka Emika Panda with its own hand. Its limits are the URDF's.
model: package://example-robot-data/robots/panda_description/urdf/panda.urdf
joints: [panda_joint1, panda_joint2, panda_joint3, panda_joint4, panda_joint5, panda_joint6, panda_joint7]
home: [0, -0.3, 0, -2.4, 0, 2.1, 0.785]
tool: {frame: panda_hand_tcp, approach: z, opens_along: y}
gripper: {joints: [panda_finger_joint1, panda_finger_joint2], closed: 0, open: 0.04, width_m: 0.08}
control_rate_hz: 30
