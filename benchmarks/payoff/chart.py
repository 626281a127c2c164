"""The table and the chart of success rates."""

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

_COLOURS = {"everything": "#9aa3ad", "random": "#cdd3d9", "curated": "#1f6feb", "clean": "#2da44e"}
_LABELS = {"everything": "Everything", "random": "A random share", "curated": "Curated", "clean": "The clean half"}


def mean_and_margin(rates):
    """Return the mean in percent over the seeds, and half of its 95% interval."""
    rates = 100 * np.asarray(rates)
    return rates.mean(), stats.t.ppf(0.975, len(rates) - 1) * stats.sem(rates) if len(rates) > 1 else np.nan


def with_average(by_task):
    return by_task | {
        "average": {
            arm: np.mean([arms[arm] for arms in by_task.values()], axis=0) for arm in next(iter(by_task.values()))
        }
    }


def print_table(title, by_task):
    """Print `by_task`, which has for each task and share of the data the success rate of each seed."""
    rows = with_average(by_task)
    print(f"\n| {title} | {' | '.join(rows['average'])} |\n|{'---|' * (1 + len(rows['average']))}")
    for task, arms in rows.items():
        print(
            f"| {task} | {' | '.join('{:.0f} ± {:.0f}'.format(*mean_and_margin(rates)) for rates in arms.values())} |"
        )


def draw(by_task, path):
    rows = with_average(by_task)
    figure, axes = plt.subplots(figsize=(9, 3.4), layout="constrained")
    for place, (arm, colour) in enumerate(_COLOURS.items()):
        means, margins = np.array([mean_and_margin(arms[arm]) for arms in rows.values()]).T
        at, errors = (
            np.arange(len(rows)) + 0.2 * (place - 1.5),
            [np.minimum(margins, means), np.minimum(margins, 100 - means)],
        )
        axes.bar(
            at, means, 0.18, color=colour, label=_LABELS[arm], yerr=errors, error_kw={"elinewidth": 0.8, "capsize": 2}
        )
        for x, mean in zip(at, means, strict=True):
            axes.text(
                x, -1.5, f"{mean:.0f}", ha="center", va="top", size=8, weight="bold" if arm == "curated" else None
            )
    axes.set_xticks(
        range(len(rows)), [task.removesuffix("-v3") if "sorting" not in task else "sorting" for task in rows]
    )
    axes.tick_params(axis="x", length=0, pad=16)
    axes.set(ylim=(0, 102), ylabel="Policy's success, %")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(ncols=4, loc="outside upper center", frameon=False)
    figure.savefig(path, dpi=130)
