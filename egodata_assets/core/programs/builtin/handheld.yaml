# Demonstrations with a handheld gripper that carries the camera.
supervision: handheld
task: Manipulation, seen from the gripper
environment: Any
embodiment: handheld gripper
observes: [main camera, instruction]
predicts: [future frames]
must_be_measured: [main]  # streams; `main` is the main camera
may_be_estimated: [trajectory]
evaluation_claim: Works for contributors, or failing that sessions, that training never saw.

streams:
  main: {required: true}  # also: rate_hz, width, height, orientation
required_metadata: []  # manifest keys, such as task and contributor
required_checks: []  # checks that hold a capture while unverified, such as episode_bounds

thresholds:
  min_frames: 2
  gap_s: 0.5
  rate_tolerance: 0.05

rights: [record, retain, deliver]

privacy:
  redact: [faces]  # also: screens, text, people

split:
  hold_out: [contributor, session]  # a capture with neither is a group of its own
  shares: {train: 0.8, validation: 0.1, test: 0.1}
  seed: 0

export:
  camera: head
  width: 640
  height: 480
  fps: 30
  source_features: false  # other streams stay native tables unless `features` maps them
