"""Converts between declared units."""

import math

from egodata_assets.core.records.geometry import METRES

RADIANS = {"rad": 1.0, "deg": math.pi / 180}
_SPELLINGS = {
    **dict.fromkeys(("radian", "radians"), "rad"),
    **dict.fromkeys(("degree", "degrees", "°"), "deg"),
    **dict.fromkeys(("metre", "metres", "meter", "meters"), "m"),
    **dict.fromkeys(("millimetres", "millimeters"), "mm"),
    "normalized": "normalised",
}
_SIZES = {
    name + per: (quantity + per, size)
    for quantity, sizes in (("angle", RADIANS), ("length", METRES))
    for name, size in sizes.items()
    for per in ("", "/s", "/s^2")
} | {"fraction": ("share", 1.0), "percent": ("share", 0.01)}


def short_name(unit: str) -> str:
    """Return a unit's usual short name: `degrees/s` becomes `deg/s`. An unknown one stays as it is."""
    name, slash, per = unit.partition("/")
    return _SPELLINGS.get(name.lower(), name) + slash + per


def factor_between(source: str | None, target: str | None) -> float | None:
    """Return what converts a value from one unit to another, or None if they do not measure the same thing."""
    if source == target:
        return 1.0
    first, second = (_SIZES.get(short_name(unit or "")) for unit in (source, target))
    return first[1] / second[1] if first and second and first[0] == second[0] else None
