"""Advice that names a shell command, as the web app words it. `core/advice.json` is the table."""

import ast
import json
import re
from pathlib import Path

from playwright.sync_api import expect

import egodata_assets
from egodata_assets_tests.web.serving import served

PACKAGE = Path(egodata_assets.__file__).parent
TABLE = json.loads((PACKAGE / "core/advice.json").read_bytes())
# No page shows what these say, or it is about a tool that is used in a shell.
NOT_SHOWN = (
    "batches/", "cli/", "defs/", "curation/merging/", "labels/steps/", "maintenance/", "operations/check/",
    "sources/recorders/", "release/delivery/", "release/exports/groot", "release/training", "reports/trace",
)  # fmt: skip
# Options of what the app does not do, which stay as they are written.
SHELL_OPTIONS = {
    "agree", "box", "build", "endpoint", "episode", "frame", "index", "model", "per-capture", "port", "remote",
    "profile", "program", "sample", "save", "take-estimates", "timeout-s", "top", "train-smoke",
}  # fmt: skip


def messages():
    """Yield the file and the text of every string in the product that is no docstring."""
    for path in sorted(PACKAGE.rglob("*.py")):
        if re.search("egodata |--", source := path.read_text()):
            nodes = list(ast.walk(ast.parse(source)))
            docstrings = {id(node.value) for node in nodes if isinstance(node, ast.Expr)}
            for node in nodes:
                if isinstance(node, ast.Constant) and isinstance(node.value, str) and id(node) not in docstrings:
                    yield path.relative_to(PACKAGE).as_posix(), node.value


def test_every_command_and_option_that_a_message_names_is_in_the_table():
    groups, unconsidered = {name.split()[0] for name in TABLE["commands"]}, set()
    for file, text in messages():
        commands = set(re.findall(r"(?:`|run: |^)egodata ([a-z]+)(?=[ `]|$)", text)) - groups
        prose = re.sub(r"(`|run: |^)(egodata|hf|lerobot-\w+) [^`]*`?", "", text)
        options = set(re.findall(r"(?:^|[ (`])--([a-z][a-z-]+)", prose)) - TABLE["options"].keys() - SHELL_OPTIONS
        if not file.startswith(NOT_SHOWN) and " " in text:
            unconsidered |= {(file, f"egodata {name}") for name in commands} | {(file, f"--{name}") for name in options}

    assert not unconsidered, f"Say in core/advice.json what stands for each, or list it here: {sorted(unconsidered)}"


def test_the_table_has_every_command_and_no_other():
    reference = (PACKAGE.parent / "docs/reference/commands.md").read_text()
    commands = set(re.findall(r"^### (.+)$", reference, re.MULTILINE))
    groups, listed = {name.split()[0] for name in commands}, {name.split(" --")[0] for name in TABLE["commands"]}

    assert {name for name in commands if name not in listed and name.split()[0] not in listed} == set()
    assert listed - commands - groups == set()


WORDED = [
    ("It waits. Run `egodata run`.", "It waits. Start a run.", ["/inbox"]),
    (
        "Remove it with `egodata amend k-1 --set video_lag_ms=120 --why TEXT`.",
        "Remove it in the manifest editor (set video_lag_ms to 120).",
        ["/captures/k-1?tab=manifest"],
    ),
    (
        "With consent, run: egodata rights grant --capture k-1 record,deliver; it waits for `egodata review`.",
        "With consent, grant the rights; it waits for Review.",
        ["/captures/k-1?rights=grant", "/review"],
    ),
    ("Ingest it with `--id k-1`.", "Ingest it with Upload again.", ["/intake?replaces=k-1"]),
    ("To export it, add --waive faces --why TEXT.", "To export it, add a waiver for faces and a reason.", []),
    ("Run `egodata fsck --repair`.", "Run egodata fsck --repair.", []),
    ("See `egodata show //example.com`.", "See the capture's page.", ["/browse"]),
    ("Bo failed it (“Run `egodata run` --why”).", "Bo failed it (“Run `egodata run` --why”).", []),
    ("Bo dropped it: Run `egodata run`.", "Bo dropped it: Run `egodata run`.", []),
]


def test_a_message_links_to_what_the_app_does_and_leaves_a_persons_words_alone(page):
    faults = [message for message, *_ in WORDED]
    page.route("**/api/backlog", lambda route: route.fulfill(json={"stale": 0, "program_faults": faults}))
    with served() as app:
        page.goto(f"{app.url}/inbox")
        shown = page.get_by_role("alert")

        expect(shown).to_have_text([text for _, text, _ in WORDED])
        links = shown.evaluate_all(
            "all => all.map(one => [...one.querySelectorAll('a')].map(a => a.getAttribute('href')))"
        )
        assert links == [targets for *_, targets in WORDED]
        expect(shown.get_by_role("button")).to_have_count(0)
