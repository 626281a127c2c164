# The sorting example's program: `teleop`, with the simulated arm's streams as features. No threshold is changed.
extends: teleop
task: Put the named block into the named bin
environment: A table with two bins, in MuJoCo
embodiment: simulated five-joint arm with a parallel gripper
observes: [head camera, wrist camera, joint positions, instruction]
must_be_measured: [main, commands, joints, poses, contacts]
evaluation_claim: Works in simulated sessions, on part instances and at a workstation that training never saw.
controller: Joint position targets at 20 Hz, each held until the next
limitations:
  - All of it is simulated, and a script that knows where the parts are gives the commands.
  - Pictures are flat-shaded boxes with no shadows, and joint positions have no sensor noise.
required_metadata: [task, session, objects, workstation]
required_checks: [episode_bounds, action_declared]
split:
  hold_out: [session, objects, workstation]
  unsupported: refuse
export:
  groot:
    groups:
      arm: [base, shoulder, elbow, wrist_pitch, wrist_roll]
      gripper: [gripper]
  features:
    action:
      stream: commands
      meaning: {kind: joint_position, reference: absolute, gripper: open_high}
    observation.state:
      stream: joints
      meaning: {kind: joint_position, reference: absolute, gripper: open_high}
    # Only a simulator knows these, so they are no policy's input.
    target.poses: {stream: poses}
    target.contacts: {stream: contacts}
