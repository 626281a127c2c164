# Game and simulator sessions, with actions on the engine's tick.
supervision: game
task: Play, for models that are conditioned on actions
environment: Any
embodiment: game agent
observes: [main camera, actions, instruction]
predicts: [future frames, actions]
must_be_measured: [actions]  # streams; `main` is the main camera
may_be_estimated: []
evaluation_claim: Works for contributors, or failing that sessions, that training never saw.

streams:
  main: {required: true}  # also: rate_hz, width, height, orientation
required_metadata: []  # manifest keys, such as task and contributor
required_checks: []  # checks that hold a capture while unverified, such as episode_bounds

thresholds:
  min_frames: 2
  gap_s: 0.5
  rate_tolerance: 0.05
  video_length_frames: 1
  missing_action_ticks: 0

rights: [record, retain, deliver]

split:
  hold_out: [contributor, session]  # a capture with neither is a group of its own
  shares: {train: 0.8, validation: 0.1, test: 0.1}
  seed: 0

export:
  camera: screen
  all_cameras: true
  max_side: 640  # with no width, height and fps, the source's are kept
