"""The measures behind a score, and the method's versions. Reading stored scores needs only these, and no NumPy."""

VERSION = 2
LOADING_VERSION = 1  # of how demonstrations are loaded from the lake
# What each measure is, by its name. Every score has each of them, as None where it could not be measured.
MEASURES = {
    "action_disagreement": "How far its actions are from the others' in like states. 1 is usual.",
    "dynamics_error": "How badly its actions explain its next states, by a model of the others. 1 is usual.",
    "end_distance": "How far it ends from where the others do, given how it began. 1 is usual.",
    "length_ratio": "Its length over the usual length of its task.",
    "idle_share": "The share of its steps in which nothing moves.",
    "retries": "How many more times than usual its gripper opens and closes again.",
    "gripper_travel": "How far its gripper is commanded to move. 1 is usual, and 0 is never.",
    "hold_share": "The share of its path on which its gripper's command is high. Letting go early changes it.",
    "tracking_error": "How far its worst joint stays from its target. 1 is usual.",
    "roughness": "How much its actions jitter from step to step. 1 is usual.",
    "repeat_distance": "How far its path is from that of the nearest better episode. 1 is usual, and 0 is a copy.",
}
