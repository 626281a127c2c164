"""The commands `review` and `take-back`."""

from argparse import Namespace
from dataclasses import asdict

from egodata_assets import catalog
from egodata_assets.capture.ingest.amend import key_values
from egodata_assets.cli.editor import editor
from egodata_assets.cli.output import Output
from egodata_assets.core import settings
from egodata_assets.core.errors import UsageError, counted
from egodata_assets.core.lake import Lake, open_lake
from egodata_assets.operations import edit_targets, review_requests
from egodata_assets.operations.take_back import StandingDecisions
from egodata_assets.pipeline import selection
from egodata_assets.pipeline.run import user_programs
from egodata_assets.pipeline.where import Matches
from egodata_assets.review.history import in_words
from egodata_assets.review.queue import queue
from egodata_assets.review.requests import RequestLog


def review(arguments: Namespace, out: Output) -> int:
    """Serve the web app, list its review queue, or send episodes to it."""
    if arguments.request is not None:
        return _request(arguments, out)
    if not arguments.list and not arguments.json:
        return _serve(arguments, out)
    with open_lake() as lake:
        items = queue(catalog.read(lake), user_programs(), RequestLog().waiting(lake), _chosen(lake, arguments))
    if out.as_json:
        out.json([asdict(item) for item in items])
    else:
        out.table(("kind", "capture", "episode", "why"), ((i.kind, i.capture, i.episode, i.reason) for i in items))
        out.say(f"\n{len(items):,} to review.")
    return 0


def take_back(arguments: Namespace, out: Output) -> int:
    """Take decisions on a capture back, or with none named list those that are in force."""
    failed: list[str] = []
    with open_lake() as lake:
        capture = selection.resolve(lake, arguments.capture)
        decisions = StandingDecisions(lake, capture, arguments.by or settings.user_name())
        if arguments.decisions:
            with editor(out) as launch:
                rows, failed = decisions.take_back(arguments.decisions, arguments.why, launch.process), launch.failed
            if warning := decisions.warning_for(rows):
                out.warn(warning)
        else:
            rows = decisions.rows()
    if out.as_json:
        out.json([{key: row[key] for key in ("id", "of", "by", "what", "why", "at")} for row in rows])
    elif arguments.decisions:
        out.say("\n".join(f"Taken back: {sentence}" for sentence in in_words(rows)))
    elif rows:
        out.table(("decision", "by", "what", "why"), ((row["id"], row["by"], row["what"], row["why"]) for row in rows))
    else:
        out.say(f"No reviewer's decision on {capture} is in force.")
    return 1 if failed else 0


def _request(arguments: Namespace, out: Output) -> int:
    where = key_values(arguments.where, "--where")
    if not arguments.request and not where:
        raise UsageError("Name the episodes to send to review, or choose them with --where KEY=VALUE.")
    with open_lake() as lake:
        chosen, by = edit_targets.choose(lake, arguments.request, where), arguments.by or settings.user_name()
        sent = review_requests.send_to_review(lake, chosen, by=by, why=arguments.why)
    if out.as_json:
        skipped = [{"name": name, "reason": reason} for name, reason in sent.skipped.items()]
        out.json({"sent": list(sent.episodes), "skipped": skipped})
    else:
        out.table(("name", "why"), sent.skipped.items(), "Not sent")
        out.say(f"Sent {counted(len(sent.episodes), 'episode')} to review.")
    return 0


def _chosen(lake: Lake, arguments: Namespace) -> Matches | None:
    where = key_values(arguments.where, "--where")
    return selection.select_episodes(lake, where) if where else None


def _serve(arguments: Namespace, out: Output) -> int:
    from egodata_assets.cli.web import serve_app
    from egodata_assets.web.server import listen
    from egodata_assets.web.site import Options

    by, role = (arguments.by or settings.user_name()).strip(), arguments.role.strip()
    if not by or not role:
        raise UsageError("A review records who made it, and in what role. Give --by NAME and --role ROLE.")
    where, user = key_values(arguments.where, "--where"), by if arguments.by else None
    with listen(arguments.port) as listening:
        with open_lake() as lake:
            _chosen(lake, arguments)  # refuses a filter that cannot be used
        out.say(f"Reviewing as {by} at http://127.0.0.1:{arguments.port}/. Ctrl-C stops it.")
        serve_app(listening, Options("/review", user, role, dagster_url=settings.dagster_url(), review_where=where))
    return 0
