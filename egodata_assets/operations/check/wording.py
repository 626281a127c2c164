"""The consequence and the fix of each code, for someone who has a dataset and no lake. Other gates give their own."""

_LEAVE_OUT = "Leave these episodes out, or cut around those moments."
_REWRITE = "Correct the metadata. A release of `egodata ingest` and `egodata release build` has it written afresh."

GATE_WORDING = {
    "action_copies_state": (
        "A policy learns to repeat its input, and so to stay where it is.",
        "Export the commands that were sent. If the action is made from the state on purpose, add "
        "`--ignore action_copies_state`.",
    ),
    "camera_lag": (
        "A policy is shown two different moments as one.",
        "Shift the late camera. After `egodata ingest`, `egodata show` gives the command that does it.",
    ),
    "command_latency": (
        "A policy learns commands that do not belong to what it sees.",
        "Check how the state and the action are stamped, and that they are not swapped.",
    ),
    "complete_decoding": (
        "Training stops with an error when it reaches the damage.",
        "Copy or download those files again. If they are damaged at the source, leave these episodes out.",
    ),
    "covered_lens": ("A policy is trained to act while it sees nothing.", _LEAVE_OUT),
    "dataset_cameras": (
        "A loader fails on these episodes, or pairs their steps with the wrong pictures.",
        "Copy the videos again. If they are wrong at the source, leave these episodes or that camera out.",
    ),
    "dataset_metadata": ("A loader that trusts the metadata may fail, or take the wrong rows or frames.", _REWRITE),
    "duplicate": ("It counts twice in training, and may be tested on as well.", "Delete the copy."),
    "expected_files": (
        "A loader fails on these episodes, or tries to download them.",
        "Finish the copy or the download. If the files are lost, take these episodes out of the metadata.",
    ),
    "exposure": ("A policy is trained to act while it sees nothing.", _LEAVE_OUT),
    "frozen_action": (
        "A policy learns to hold still where the robot went on.",
        f"Check how the commands are logged. {_LEAVE_OUT}",
    ),
    "frozen_picture": ("A policy sees an old picture while the robot moves on.", _LEAVE_OUT),
    "joint_jumps": (
        "One outlier stretches the normalization, and a policy may send it to the robot.",
        _LEAVE_OUT,
    ),
    "joints_move": (
        "A policy learns that its commands do nothing.",
        "Check that the robot's state was really logged, and record again.",
    ),
    "longest_gap": ("A policy is trained across a jump in time.", _LEAVE_OUT),
    "missing_values": ("One NaN makes the loss and the statistics NaN.", _LEAVE_OUT),
    "monotonic_time": (
        "A loader pairs steps with the wrong pictures.",
        "Correct the timestamps, or leave these episodes out.",
    ),
    "repeated_pictures": (
        "A policy sees an old picture for a moment.",
        "Lower the camera's rate or size if it cannot keep up. An egodata release masks those frames.",
    ),
    "robot_video_lag": (
        "A policy learns to act on pictures from another moment.",
        "Shift the video. After `egodata ingest`, `egodata show` gives the command that does it.",
    ),
    "stalled_joints": (
        "A policy learns that its commands do nothing.",
        f"Check that joint's motor and encoder. {_LEAVE_OUT}",
    ),
    "stalled_values": ("A policy sees an old state while the robot moves on.", _LEAVE_OUT),
    "valid_rows": (
        "A loader fails on these episodes, or pairs their steps with the wrong pictures.",
        "Correct or copy those files again, or leave these episodes out.",
    ),
}

# For what a gate notes and does not hold.
NOTE_WORDING = {
    "action_copies_state": (
        "A policy can learn where to go from that, but not how hard to push or grip.",
        "Nothing needs doing if the action is made that way on purpose. Otherwise export the commands that were sent.",
    ),
    "joint_jumps": (
        "It may be a reset, or an object that was moved. If it is not, it stretches the normalization.",
        "Look at those moments, and cut them off if they are no part of the task.",
    ),
}

# These compare episodes, or judge files that a release writes afresh, so the pipeline has no gate for them.
DATASET_WORDING = {
    "constant_values": (
        "Their standard deviation is 0, so a loader that divides by it may make NaN or huge inputs.",
        "Check that they were logged. If those joints are unused, leave them out of training.",
    ),
    "dataset_totals": ("A loader may skip rows, or ask for some that do not exist.", _REWRITE),
    "declared_features": (
        "LeRobot's loader fails if the columns are not those that it is told of.",
        "Make `features` in meta/info.json list what the files have.",
    ),
    "episode_lengths": ("A loader takes rows of one episode for another's.", _REWRITE),
    "idle_episodes": ("A policy learns to wait.", "Leave these episodes out."),
    "mixed_actions": (
        "The same state leads to two kinds of action, and a policy averages them.",
        "Export these episodes as the others were. Ingest does not hold them, so otherwise `egodata drop` them.",
    ),
    "mixed_layouts": (
        "They cannot be in one batch with the others.",
        "Split the dataset, or map its parts onto one layout with `egodata merge`.",
    ),
    "mixed_units": (
        "They swamp the normalization, and a policy may send such values to the robot.",
        "Convert these episodes to the others' units. Ingest does not hold them, so otherwise `egodata drop` them.",
    ),
    "near_duplicates": (
        "A copy counts twice in training, and flatters a test that has the other.",
        "Keep one of each. An egodata release keeps copies in one split.",
    ),
    "no_statistics": (
        "LeRobot normalizes with them, and may refuse the dataset.",
        "Compute them. An egodata release has them.",
    ),
    "passed_over": ("What is not read is not checked.", "Nothing needs doing if that is as you meant it."),
    "row_indices": ("A loader finds rows by these numbers, and so takes the wrong ones.", _REWRITE),
    "short_episodes": ("They are probably false starts, and too short for a chunk of actions.", "Leave them out."),
    "stale_statistics": (
        "Training normalizes with these numbers, so the policy's inputs and outputs are scaled wrongly.",
        "Compute the statistics again after every edit. An egodata release has them written afresh.",
    ),
    "timestamp_grid": (
        "LeRobot finds frames by time, and refuses one that is off by more than its `tolerance_s` of 0.1 ms.",
        "Write `timestamp` as `frame_index / fps`, or raise `tolerance_s`. An egodata release has even times.",
    ),
    "unreadable": ("Nothing of it could be checked.", "Do as the message says, and check it again."),
    "video_format": (
        "A browser, the Hub's viewer or a loader may not show it as the metadata says.",
        "Encode it as H.264 or AV1, at the size that the metadata gives.",
    ),
}
WORDING = GATE_WORDING | DATASET_WORDING
