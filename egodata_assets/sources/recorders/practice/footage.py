"""Four drawn head-camera takes and their spreadsheet. Each has a real portrait in view, so there is a face to hide."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from matplotlib import cbook
from PIL import Image as Pillow

from egodata_assets.sources.recorders.practice.drawing import Image, path_through, stroke, surface, write_video

RATE_HZ, WIDTH, HEIGHT = 30, 640, 480
SHEET = """\
file,contributor,task,consent,rights
take-1.mp4,c-001,Put the cup on the tray,FORM-101,all
take-2.mp4,c-002,Put the cup on the tray,FORM-102,all
take-3.mp4,c-003,Put the cup on the tray,no,
take-4.mp4,c-001,Put the cup on the tray,FORM-101,all
"""
_MARGIN_PX, _WALL_PX = 80, 270  # the room is larger than the view, so that the head can turn
_WALLS = ((205, 215, 200), (170, 190, 215), (225, 205, 185), (200, 190, 210))
_SKINS = ((224, 172, 140), (150, 100, 70), (198, 140, 105), (224, 172, 140))


def write_takes(folder: Path) -> None:
    """Write `footage/` and `takes.csv` into `folder`. The last take is cut short, as by a failed copy."""
    for take in range(len(_WALLS)):
        path = folder / f"footage/take-{take + 1}.mp4"
        write_video(path, _frames(take), WIDTH, HEIGHT, RATE_HZ)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    (folder / "takes.csv").write_text(SHEET)


def _room(take: int, random: np.random.Generator) -> Image:
    width, height = WIDTH + 2 * _MARGIN_PX, HEIGHT + 2 * _MARGIN_PX
    room = surface(width, height, (165 - 15 * take, 120 - 10 * take, 80), random)
    room[:_WALL_PX] = surface(width, _WALL_PX, _WALLS[take], random)
    # matplotlib ships this public-domain photograph of Grace Hopper.
    with Pillow.open(str(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))) as photograph:
        portrait = np.asarray(photograph.convert("RGB").resize((128, 150)))
    left = (170, 480, 330, 250)[take]
    cv2.rectangle(room, (left - 7, 98), (left + 134, 261), (70, 50, 35), -1)
    room[105:255, left : left + 128] = portrait
    return room


def _frames(take: int) -> Iterator[Image]:
    random = np.random.default_rng(take)
    room, skin = _room(take, random), _SKINS[take]
    cup, tray = random.uniform((470, 340), (600, 430)), random.uniform((200, 340), (300, 430))
    stroke(room, [np.add(tray, (-50, 8)), np.add(tray, (50, 8))], (60, 80, 95), 90)
    rest = random.uniform((450, 520), (650, 560))
    hands = path_through([(*rest, 0), (*cup, 0), (*cup, 1), (*tray, 1), (*tray, 0)], [1, 0.2, 1, 0.3], RATE_HZ)
    looks = path_through(random.uniform(30, 2 * _MARGIN_PX - 30, (3, 2)).tolist(), [1.2, 1.3], RATE_HZ)
    for (x, y, grip), (left, top) in zip(hands, looks, strict=False):
        image, cup = room.copy(), np.array([x, y]) if grip == 1 else cup
        stroke(image, [np.add(cup, (0, -22)), np.add(cup, (0, 12))], (235, 235, 230), 56)
        cv2.ellipse(image, (int(cup[0]), int(cup[1]) - 32), (21, 10), 0, 0, 360, (90, 55, 35), -1, cv2.LINE_AA)
        palm = np.array([x + 55, y + 30])
        stroke(image, [palm, (x + 190, y + 330)], skin, 62)
        for finger in range(4):
            knuckle = np.add(palm, (-14, 13 * finger - 24))
            stroke(image, [knuckle, np.add(knuckle, (-38 - 10 * grip, (1 - grip) * (7 * finger - 24) - 6))], skin, 12)
        yield cv2.getRectSubPix(image, (WIDTH, HEIGHT), (left + WIDTH / 2, top + HEIGHT / 2))
