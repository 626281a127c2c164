"""The commands `init`, `record vizdoom` and `ui`."""

import os
import shlex
import subprocess
import sys
from argparse import Namespace
from pathlib import Path
from urllib.parse import urlsplit

from egodata_assets.cli.output import Output
from egodata_assets.core import settings
from egodata_assets.core.lake import open_lake
from egodata_assets.pipeline import selection
from egodata_assets.pipeline.run import user_programs
from egodata_assets.release import versions
from egodata_assets.sources.recorders import doom


def init(arguments: Namespace, out: Output) -> int:
    """Write the built-in programs into the user's folder, keeping any that are there."""
    written = user_programs().write_built_in()
    if out.as_json:
        out.json([{"path": str(path), "written": is_new} for path, is_new in written.items()])
        return 0
    for path, is_new in written.items():
        out.say(f"{'Wrote' if is_new else 'Kept your'} {path}")
    out.say("Edit one, or copy it under a new name. `egodata run` then judges its captures again.")
    return 0


def record_vizdoom(arguments: Namespace, out: Output) -> int:
    """Play sessions of ViZDoom, and write each as a capture."""
    seeds = range(arguments.seed, arguments.seed + arguments.sessions)
    extras = doom.Extras(arguments.depth, arguments.replay, arguments.counterfactuals or 0)
    folders: list[Path] = []
    for seed in seeds:
        original = Path(arguments.folder, f"{arguments.scenario}-{seed}")
        for folder in doom.record_session(
            original, arguments.scenario, seed, arguments.seconds * doom.TICK_HZ, {}, extras
        ):
            folders.append(folder)
            out.say(f"Recorded {folder}")
    if out.as_json:
        out.json([str(folder.resolve()) for folder in folders])
    out.say(f"Next: egodata ingest {shlex.quote(arguments.folder)} --allow all")
    return 0


def ui(arguments: Namespace, out: Output) -> int:
    """Start Dagster with its daemon, and the web app beside it."""
    from egodata_assets.cli.launcher import serve_ui
    from egodata_assets.web.server import listen

    listen(arguments.port).close()  # refuses a port that is taken
    with open_lake() as lake:
        captures, releases = list(selection.plain_keys_by_capture(lake)), versions.names(lake)
        if lake.is_local:
            Path(lake.store.url("inbox")).mkdir(parents=True, exist_ok=True)
        dagster_url = f"http://127.0.0.1:{arguments.port}"
        out.say(f"Starting Dagster at {dagster_url}, watching {lake.store.url('inbox')}. Ctrl-C stops it.")
    _start_web_app(out, dagster_url)
    serve_ui(arguments.port, captures, releases)


def _start_web_app(out: Output, dagster_url: str) -> None:
    """Start the web app's server. It ends when this process does, since the pipe to it then closes."""
    from egodata_assets.core.errors import EgodataError
    from egodata_assets.web.server import listen

    try:
        listening = listen(urlsplit(settings.pages_url()).port or 3002)
    except (EgodataError, ValueError):
        out.warn(
            f"{settings.pages_url()} cannot be served, so links to it will fail. Set EGODATA_PAGES_URL to a free port."
        )
        return
    read_end, write_end = os.pipe()
    os.set_inheritable(write_end, True)  # through the `exec` of Dagster
    environment = os.environ | {"EGODATA_HOME": str(settings.home()), "EGODATA_LAKE": settings.lake_location()}
    with listening:
        command = [sys.executable, "-P", "-m", "egodata_assets.cli.web", str(listening.fileno()), dagster_url]
        subprocess.Popen(
            command, stdin=read_end, pass_fds=[listening.fileno()], env=environment, start_new_session=True
        )
    os.close(read_end)
    out.say(f"See, fix and release your data at {settings.pages_url()}browse", "bold")
