# Head, gaze and hand tracking that comes without its video.
supervision: egocentric
task: Everyday activity, tracked by a worn device
environment: Any
embodiment: human
observes: [trajectory, instruction]
predicts: [future trajectory]
must_be_measured: []  # streams; `main` is the main camera
may_be_estimated: [closed_loop_trajectory, open_loop_trajectory]
evaluation_claim: Works for contributors, or failing that sessions, that training never saw.

streams:
  main: {required: false}  # also: rate_hz, width, height, orientation
required_metadata: []  # manifest keys, such as task and contributor
required_checks: []  # checks that hold a capture while unverified, such as episode_bounds

thresholds:
  min_frames: 2
  gap_s: 0.5
  rate_tolerance: 0.05

rights: [record, retain, deliver]

split:
  hold_out: [contributor, session]  # a capture with neither is a group of its own
  shares: {train: 0.8, validation: 0.1, test: 0.1}
  seed: 0

export:
  fps: 30
