"""The charts that Dagster shows of each capture."""

import io

import numpy as np
import pytest
from PIL import Image

from egodata_assets.core.charts import Chart, range_around, ticks


def test_a_line_is_drawn_where_its_values_are_and_broken_where_one_is_missing():
    chart = Chart(120, 160)
    with chart.plot((10, 10, 110, 110), (0, 10), (0, 4), "seconds") as plot:
        plot.line([-5, 4, 5, 6, 15], [3, 3, np.nan, 3, 3], "red", 4)

    picture = Image.open(io.BytesIO(chart.png()))

    red, white = (255, 0, 0), (255, 255, 255)
    assert [picture.getpixel((x, 35)) for x in (5, 30, 60, 90, 115)] == [white, red, white, red, white]


@pytest.mark.parametrize(
    ("whole", "labels"),
    [((-0.1, 0.52), "-0.1 0.0 0.1 0.2 0.3 0.4 0.5"), ((3, 3600), "1000 2000 3000"), ((2, 2), "")],
)
def test_ticks_are_round_numbers(whole, labels):
    assert [label for _, label in ticks(whole)] == labels.split()


def test_a_range_leaves_out_what_is_not_finite():
    assert range_around([0, np.nan, np.inf], 20) == (-1, 21)
    assert range_around([np.nan]) == (-1, 1)
