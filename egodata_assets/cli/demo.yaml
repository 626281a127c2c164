# The demo's program: `game`, with the player's state as a feature, and real episode bounds demanded.
supervision: game
task: Shoot the monsters, and stay alive
environment: ViZDoom with Freedoom's assets
embodiment: game agent
observes: [main camera, player state, instruction]
predicts: [actions]
must_be_measured: [actions]
evaluation_claim: Works in sessions that training never saw.
required_checks: [episode_bounds]
routes:
  failure: [main]  # the bot may die, and the demo shows every session
game:
  events: {kill: killcount, hit: hitcount, damage_taken: damage_taken}
  frame_time_ms: step_ms
thresholds:
  max_jitter: 100  # the engine waits for the bot, so a busy machine loses no tick
split:
  hold_out: [session]
export:
  camera: screen
  features:
    observation.state: {stream: state, fields: [position, yaw_deg, health, ammo]}
coverage:
  environment: {defend_the_center: 4, defend_the_line: 2}
  session: 8
costs:  # made up, to show the report
  currency: EUR
  hardware: {per_hour: 2}
  resets: 0
  operators: {per_hour: 30, per_attempt: 0.5}
  conversion: {per_capture: 0.01}
