"""The commands `ingest` and `run`."""

from argparse import Namespace
from functools import partial

from egodata_assets.capture.ingest.amend import key_values
from egodata_assets.capture.ingest.episode_ranges import parse_episodes
from egodata_assets.cli.labels import report_import
from egodata_assets.cli.launcher import launcher
from egodata_assets.cli.output import Output
from egodata_assets.cli.reports import name_affected, report_captures
from egodata_assets.core import settings
from egodata_assets.core.lake import open_lake
from egodata_assets.operations.ingest import Ingestion, overrides_for, update_lake
from egodata_assets.operations.sheets import read_metadata


def ingest(arguments: Namespace, out: Output) -> int:
    """Copy recordings into the lake, process them, and print their verdicts."""
    values = key_values(arguments.set, "--set")
    values |= {"id": arguments.id} if arguments.id is not None else {}
    values |= {"program": arguments.program} if arguments.program else {}
    overrides, metadata = overrides_for(values, arguments.allow), read_metadata(arguments.metadata, arguments.column)
    episodes = parse_episodes(arguments.episodes)
    with open_lake() as lake:
        ingestion = Ingestion(lake, settings.user_name(), out)
        uploads = ingestion.find(arguments.sources, overrides, metadata, arguments.metadata, episodes)
        with launcher(out) as launch:
            if arguments.sample and uploads:
                from egodata_assets.cli.pilot import report_pilot  # a pilot needs all the code of releases
                from egodata_assets.operations.pilot import Pilot

                process = partial(launch.process, updates_catalog=False)
                pilot = Pilot(ingestion, process, launch.update_catalog, launch.build).run(uploads, arguments.sample)
                report_pilot(lake, pilot, out, launch.failed)
                is_sound = pilot.is_proven and pilot.has_whole_sample
                return 0 if is_sound and ingestion.is_complete and not launch.failed else 1
            ingested = ingestion.ingest(uploads, launch.process)
        name_affected(ingested.affected, ingested.changed, out)
        if ingested.captures or out.as_json:
            report_captures(lake, ingested.captures, out, launch.failed)
    return 0 if ingestion.is_complete and not launch.failed else 1


def run(arguments: Namespace, out: Output) -> int:
    """Take what is in the inbox, and process every capture that is out of date."""
    with open_lake() as lake, launcher(out) as launch:
        update = update_lake(lake, out, launch.process)
        name_affected(update.affected, set(update.stale), out)
        for imported in update.imports:
            report_import(imported, out)
        labelled = (capture for imported in update.imports for capture in imported.captures)
        if (captures := sorted({*update.stale, *labelled})) or out.as_json:
            report_captures(lake, captures, out, launch.failed)
        elif not update.has_broken_program:
            out.say("Everything is up to date.")
    return 0 if update.is_complete and not launch.failed else 1
