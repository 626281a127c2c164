"""MediaPipe's pipeline at its defaults. It runs in an environment of its own, and reads raw RGB frames from stdin."""

import json
import sys
import time

import mediapipe
import numpy as np

width, height, mode = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
frames, cpu_s = [], 0
with mediapipe.solutions.hands.Hands(static_image_mode=mode == "stills") as pipeline:
    while data := sys.stdin.buffer.read(width * height * 3):
        started_s = time.process_time()
        result = pipeline.process(np.frombuffer(data, np.uint8).reshape(height, width, 3))
        cpu_s += time.process_time() - started_s
        seen = zip(
            result.multi_handedness or (),
            result.multi_hand_landmarks or (),
            result.multi_hand_world_landmarks or (),
            strict=True,
        )
        frames.append(
            [
                (
                    "right" if side.classification[0].label == "Left" else "left",  # it assumes a mirrored picture
                    [(point.x * width - 0.5, point.y * height - 0.5) for point in image.landmark],
                    [(point.x, point.y, point.z) for point in world.landmark],
                )
                for side, image, world in seen
            ]
        )
json.dump({"frames": frames, "cpu_s": cpu_s}, sys.stdout)
