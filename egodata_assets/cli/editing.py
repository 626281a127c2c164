"""The commands `trim`, `drop`, `restore` and `tasks`."""

from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from egodata_assets.capture.ingest.amend import key_values
from egodata_assets.cli.editor import editor
from egodata_assets.cli.output import Output
from egodata_assets.core import settings
from egodata_assets.core.errors import UsageError, counted, some_of
from egodata_assets.core.lake import Lake, open_lake
from egodata_assets.core.records.time import to_s
from egodata_assets.operations import drop as drops
from egodata_assets.operations import tasks as wordings
from egodata_assets.operations.edit_targets import choose
from egodata_assets.operations.processing import Process
from egodata_assets.operations.trim import IDLE_THROUGHOUT, TrimProposal, apply_trims, propose_bounds, propose_trims
from egodata_assets.pipeline.where import Matches
from egodata_assets.release import withdrawals

_ROWS_SHOWN = 50


@contextmanager
def _processing(out: Output, failed: list[str]) -> Iterator[Process]:
    with editor(out) as launch:
        yield launch.process_edited
        failed += launch.failed


def trim(arguments: Namespace, out: Output) -> int:
    """Print new bounds for episodes with an idle start or end, or the given ones, and with `--apply` record them."""
    failed, is_applied = list[str](), arguments.apply or arguments.undo
    is_by_hand = arguments.start_s is not None or arguments.end_s is not None
    if is_by_hand and (arguments.undo or not arguments.episodes):
        raise UsageError("--start-s and --end-s trim one episode. Give its name, and leave out --undo.")
    with open_lake() as lake:
        chosen = choose(lake, arguments.episodes, key_values(arguments.where, "--where"))
        if is_by_hand:
            proposal = propose_bounds(lake, chosen, arguments.start_s, arguments.end_s)
        else:
            proposal = propose_trims(lake, chosen, undo=arguments.undo, by_name=bool(arguments.episodes))
        if is_applied and proposal.trims:
            with _processing(out, failed) as process:
                apply_trims(lake, process, proposal.trims, by=arguments.by or settings.user_name(), why=arguments.why)
    for reason, episodes in proposal.left_alone.items():
        names = some_of(
            dict.fromkeys(capture for capture, _ in episodes), _ROWS_SHOWN if reason == IDLE_THROUGHOUT else 3
        )
        if reason == IDLE_THROUGHOUT:
            names = some_of((f"{episode} of {capture}" for capture, episode in episodes), _ROWS_SHOWN)
        out.warn(f"Left as {'it is' if len(episodes) == 1 else 'they are'}: {names}. {reason}")
    if out.as_json:
        out.json(
            [
                {"episode": trim.episode, "capture": trim.capture}
                | {"start_s": to_s(trim.after.start_ns), "end_s": to_s(trim.after.end_ns)}
                for trim in proposal.trims
            ]
        )
    else:
        _print_trims(proposal, arguments, out)
    return 1 if failed else 0


def _print_trims(proposal: TrimProposal, arguments: Namespace, out: Output) -> None:
    trims = sorted(proposal.trims, key=lambda trim: -abs(trim.saved_s))
    rows = (
        (
            trim.capture,
            trim.episode,
            f"{to_s(trim.before.start_ns):.2f} to {to_s(trim.before.end_ns):.2f}",
            f"{to_s(trim.after.start_ns):.2f} to {to_s(trim.after.end_ns):.2f}",
            f"{abs(trim.saved_s):.2f}",
        )
        for trim in trims[:_ROWS_SHOWN]
    )
    out.table(("capture", "episode", "old bounds s", "new bounds s", "back s" if arguments.undo else "saves s"), rows)
    if hidden := trims[_ROWS_SHOWN:]:
        out.say(f"And {len(hidden):,} more. --json lists all.")
    among = counted(proposal.episodes, "episode")
    if not trims:
        out.say(f"Nothing to {'undo' if arguments.undo else 'trim'} in {among}.")
    elif arguments.undo:
        out.say(f"\nUndid the trims of {len(trims):,} of {among}, which puts back {-proposal.saved_s:,.1f} s.")
    else:
        saving = f"{proposal.saved_s:,.1f} s of {proposal.total_s:,.1f} s ({proposal.saved_s / proposal.total_s:.0%})"
        if arguments.apply:
            out.say(f"\nTrimmed {len(trims):,} of {among}, which saves {saving}. `egodata trim --undo` takes it back.")
        else:
            out.say(f"\nTrimming {len(trims):,} of {among} would save {saving}. Add --apply to do it.")


def drop(arguments: Namespace, out: Output) -> int:
    """Leave episodes out of every release, and print them."""
    return _drop_or_restore(arguments, out, drops.propose_drops, "dropped", "was dropped already")


def restore(arguments: Namespace, out: Output) -> int:
    """Put dropped episodes back, and print them."""
    propose = partial(drops.propose_restores, by_name=bool(arguments.episodes))
    return _drop_or_restore(arguments, out, propose, "restored", "was not dropped")


def _drop_or_restore(
    arguments: Namespace, out: Output, propose: Callable[[Lake, Matches], drops.DropProposal], done: str, same: str
) -> int:
    if not (arguments.episodes or arguments.where):
        raise UsageError("Say which episodes: give their names, or --where KEY=VALUE.")
    failed, by = list[str](), arguments.by or settings.user_name()
    with open_lake() as lake:
        chosen = choose(lake, arguments.episodes, key_values(arguments.where, "--where"))
        drops.refuse_if_outdated(lake, chosen)
        proposal = propose(lake, chosen)
        with _processing(out, failed) as process:
            copies = drops.apply_drops(lake, process, proposal, by=by, why=arguments.why)
        is_deferred = done == "dropped" and withdrawals.is_search_deferred(lake)
    for name, episodes in proposal.releases.items():
        out.warn(f"{name} has {some_of(episodes)}, and can no longer be approved or published. Build a new version.")
    for copy in copies:
        out.warn(f"{copy} has the same footage, and is left out too. To keep it: egodata detach {copy} drop --why TEXT")
    if is_deferred:
        out.warn("Any near-copies of this footage are left out too, once `egodata run` or a build has looked for them.")
    if out.as_json:
        is_dropped = done == "dropped"
        out.json(
            [
                {"episode": target.episode, "capture": target.capture, "dropped": is_dropped, "changed": target.changes}
                for target in proposal.targets
            ]
        )
    else:
        rows = ((t.capture, t.episode or "all", done if t.changes else same, t.task) for t in proposal.targets)
        out.table(("capture", "episode", "result", "task"), rows)
        after = "`egodata restore` puts an episode back." if done == "dropped" else "--keep leaves out none of these."
        out.say(f"\n{counted(sum(target.changes for target in proposal.targets), 'episode')} {done}. {after}")
    return 1 if failed else 0


def tasks(arguments: Namespace, out: Output) -> int:
    """Print the wordings of tasks with their counts, after any replacement that is asked for."""
    if arguments.old and arguments.to is None:
        raise UsageError("Say what replaces those wordings, with --to TEXT.")
    failed = list[str]()
    with open_lake() as lake:
        chosen = choose(lake, (), key_values(arguments.where, "--where"))
        listed = wordings.list_wordings(lake, chosen)
        changes = wordings.propose_unifying(listed) if arguments.unify else []
        if arguments.to is not None:
            changes = wordings.propose_rewording(listed, arguments.old, arguments.to)
        if changes:
            by, why = arguments.by or settings.user_name(), arguments.why or "one wording for one task"
            with _processing(out, failed) as process:
                wordings.apply_rewordings(lake, process, changes, by=by, why=why)
            listed = wordings.list_wordings(lake, chosen)
        elif arguments.unify and arguments.to is None:
            out.warn(
                "Nothing changed: no two wordings differ only in case, spacing or punctuation. "
                "Join others with --from TEXT --to TEXT."
            )
        elif arguments.to is not None:
            out.warn("Nothing changed: no wording needs replacing. Name the ones to replace with --from TEXT.")
    if out.as_json:
        out.json([{"task": item.task, "episodes": len(item.episodes), "group": item.group} for item in listed])
    else:
        for change in changes:
            out.say(f"“{change.old.task}” is now “{change.new}” in {counted(len(change.old.episodes), 'episode')}.")
        _print_wordings(listed, out)
    return 1 if failed else 0


def _print_wordings(listed: Sequence[wordings.Wording], out: Output) -> None:
    rows = (
        (
            len(item.episodes),
            f"“{item.task}”" if item.task else "none given",
            f"“{item.group}”" * (item.task != item.group),
        )
        for item in listed
    )
    has_groups = any(item.task != item.group for item in listed)
    out.table(("episodes", "task", "same words as")[: 2 + has_groups], (row[: 2 + has_groups] for row in rows))
    out.say(f"\n{counted(sum(item.task is not None for item in listed), 'wording')}.")
    if variants := wordings.propose_unifying(listed):
        out.say(
            f"`egodata tasks --unify` replaces the {len(variants):,} with only another case, spacing or punctuation."
        )
