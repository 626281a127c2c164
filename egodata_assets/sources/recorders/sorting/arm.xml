<!-- A five-joint arm with a parallel gripper. All shapes are boxes, since that is what the cameras draw. -->
<mujoco model="sorting">
  <compiler angle="radian"/>
  <option timestep="0.002" integrator="implicitfast" cone="elliptic" impratio="10"/>
  <default>
    <geom type="box" solref="0.006 1"/>
    <default class="arm">
      <geom conaffinity="0" density="500" rgba="0.86 0.87 0.9 1"/>
      <joint axis="0 1 0" armature="0.02" damping="0.2"/>
      <position kp="300" kv="12" forcerange="-20 20"/>
      <default class="finger">
        <geom size="0.008 0.004 0.03" condim="4" friction="1.2 0.01 0.0001" rgba="0.1 0.1 0.12 1"/>
        <joint type="slide" range="0 0.03" armature="0.1" damping="2"/>
      </default>
    </default>
  </default>
  <worldbody>
    <geom name="pedestal" size="0.045 0.045 0.03" pos="0 0 0.03" rgba="0.3 0.3 0.34 1"/>
    <body name="turret" pos="0 0 0.14" childclass="arm" gravcomp="1">
      <joint name="base" axis="0 0 1" range="-2 2"/>
      <geom size="0.028 0.028 0.05" pos="0 0 -0.028"/>
      <body name="upper_arm" gravcomp="1">
        <joint name="shoulder" range="-2 0.5"/>
        <geom size="0.12 0.018 0.018" pos="0.11 0 0"/>
        <body name="forearm" pos="0.22 0 0" gravcomp="1">
          <joint name="elbow" range="0 2.7"/>
          <geom size="0.115 0.014 0.014" pos="0.11 0 0"/>
          <body name="wrist" pos="0.22 0 0" gravcomp="1">
            <joint name="wrist_pitch" range="-2 2"/>
            <geom size="0.016 0.016 0.025" pos="0 0 -0.012"/>
            <body name="hand" pos="0 0 -0.05" gravcomp="1">
              <joint name="wrist_roll" axis="0 0 1" range="-3.1 3.1"/>
              <geom size="0.014 0.04 0.012" rgba="0.45 0.3 0.7 1"/>
              <camera name="wrist" pos="0.055 0 0.005" xyaxes="0 1 0 -0.9 0 0.436" fovy="75"/>
              <body name="left_finger" pos="0 0.004 -0.04" gravcomp="1">
                <joint name="left_finger" class="finger" axis="0 1 0"/>
                <geom class="finger"/>
              </body>
              <body name="right_finger" pos="0 -0.004 -0.04" gravcomp="1">
                <joint name="right_finger" class="finger" axis="0 -1 0"/>
                <geom class="finger"/>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <tendon>
    <fixed name="opening">
      <joint joint="left_finger" coef="1"/>
      <joint joint="right_finger" coef="1"/>
    </fixed>
  </tendon>
  <equality>
    <joint joint1="left_finger" joint2="right_finger" solref="0.006 1"/>
  </equality>
  <actuator>
    <position name="base" joint="base" class="arm"/>
    <position name="shoulder" joint="shoulder" class="arm"/>
    <position name="elbow" joint="elbow" class="arm"/>
    <position name="wrist_pitch" joint="wrist_pitch" class="arm"/>
    <position name="wrist_roll" joint="wrist_roll" class="arm"/>
    <position name="gripper" tendon="opening" kp="500" kv="15"/>
  </actuator>
</mujoco>
