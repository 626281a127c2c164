"""Writes the tables of docs/gates.md from the gates' declarations. `make docs` runs it."""

from pathlib import Path

from egodata_assets.capture import pipeline
from egodata_assets.core.records.checks import Family
from egodata_assets.release.proofs import expectations
from egodata_assets.release.proofs.gates import LOADER_GATES
from egodata_assets.release.splits import leakage

PAGE = Path(__file__).with_name("gates.md")
MARK = "<!-- `make docs` writes the rest of this page. -->\n"


def page() -> str:
    gates = [
        *pipeline.all_gates(),
        *leakage.GATES.declared,
        *expectations.GATES.declared,
        *LOADER_GATES,
    ]
    text = PAGE.read_text(encoding="utf-8").partition(MARK)[0] + MARK
    for family in Family:
        text += f"\n### {family}\n\n| Gate | Rule | Otherwise |\n|---|---|---|\n"
        text += "".join(f"| `{g.name}` | {g.rule} | `{g.otherwise}` |\n" for g in gates if g.family is family)
    return text


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
