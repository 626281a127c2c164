"""The command `view`."""

import shlex
import shutil
from argparse import Namespace
from pathlib import Path

from egodata_assets.capture import ledger
from egodata_assets.cli.output import Output
from egodata_assets.core.errors import EgodataError, some_of
from egodata_assets.core.lake import open_lake
from egodata_assets.pipeline import cross_program, handoff, selection, staleness
from egodata_assets.pipeline.run import user_programs
from egodata_assets.review.replay import write_replay


def view(arguments: Namespace, out: Output) -> int:
    """Write an episode or a take as a Rerun recording, and open it."""
    named, programs = arguments.episode, user_programs()
    with open_lake() as lake:
        capture = ledger.owner_of(lake, named) or selection.resolve(lake, named, takes_short_names=True)
        try:
            handoff.cleared_for_viewing(lake, capture, staleness.backlog(lake, programs))
        except handoff.RefusedError as error:
            raise EgodataError(f"{named} cannot be shown: {error}") from None
        state = cross_program.verdict(lake, programs, capture, arguments.program).state
        own = {
            name: episode
            for episode in state.episodes
            for name in (episode.id, episode.id.replace(state.public_id, capture, 1))
        }
        is_whole_take = named in (capture, state.public_id) or "." not in named
        if not is_whole_take and named not in own:
            known = some_of(episode.id for episode in state.episodes) or "none"
            raise EgodataError(
                f"There is no episode {named!r}. {capture} has {known}; its own id shows the whole take."
            )
        path = Path(arguments.out or f"{named.replace('/', '-')}.rrd").expanduser().absolute()
        if path.exists() and path.suffix != ".rrd":
            raise EgodataError(f"{path} exists, and is no recording. Give --out a name that ends in .rrd.")
        with lake.new_folder() as scratch:
            write_replay(lake, programs.get(state.program), state, own.get(named), scratch / "replay.rrd")
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(scratch / "replay.rrd", path)
    if out.as_json:
        out.json({"capture": capture, "path": str(path)})
    else:
        out.say(f"Wrote {path}. Open it:\n  rerun analytics disable\n  rerun {shlex.quote(str(path))}")
    return 0
