"""`models list` and `models fetch`."""

from argparse import Namespace
from collections.abc import Callable, Sequence

from egodata_assets.analyzers.registry import estimators
from egodata_assets.cli.output import Output
from egodata_assets.core.errors import BadDataError, UsageError
from egodata_assets.core.models import registry
from egodata_assets.core.models.builtin import NARRATION
from egodata_assets.core.models.registry import AbsentModelError, LocalModel, NoModelError, registered_models
from egodata_assets.core.models.spec import HubFiles, ModelSpec
from egodata_assets.core.records.privacy import SPEECH
from egodata_assets.gates.registry import timeline_gates
from egodata_assets.pipeline.run import user_programs

type Row = dict[str, str | list[str] | None]


def list_models(arguments: Namespace, out: Output) -> int:
    """Show each model, and where it is on this machine."""
    specs = _specs_named(arguments.names) or registered_models()
    rows = [_row(spec, lambda spec: registry.find_model(spec.name, download=False)) for spec in specs]
    _show(rows, out)
    return int(any(row["status"] == "failed" for row in rows))


def fetch(arguments: Namespace, out: Output) -> int:
    """Download the named models, or those that the programs use."""
    rows = [_row(spec, registry.fetch_model) for spec in _specs_named(arguments.names) or _used_by_programs(out)]
    if out.as_json or rows:
        _show(rows, out)
    else:
        out.say("No program uses a model. `egodata models list` has the names to fetch one by.")
    failed = [str(row["name"]) for row in rows if row["status"] != "found"]
    if failed:
        out.warn(f"Not fetched: {', '.join(failed)}.")
    return int(bool(failed))


def _specs_named(names: Sequence[str]) -> list[ModelSpec]:
    """Return the models with these names, or that detect these kinds."""
    known = {name: spec for spec in registered_models() for name in (spec.name, *spec.kinds)}
    if unknown := [name for name in names if name.lower() not in known]:
        raise UsageError(
            f"There is no model {unknown[0]!r}. Choose from {', '.join(spec.name for spec in registered_models())}."
        )
    return list(dict.fromkeys(known[name.lower()] for name in names))


def _used_by_programs(out: Output) -> list[ModelSpec]:
    programs, kinds = user_programs(), set[str]()
    for name in programs.files():
        try:
            program = programs.get(name)
        except BadDataError as error:
            out.warn(f"The models of `{name}` are left out: {error}")
            continue
        kinds.update(program.privacy.redact, [SPEECH] if program.privacy.speech else [])
        wanted = (*program.analyzers, *(name for gates in timeline_gates() for name in gates.reads))
        kinds.update(spec.name for name in wanted if name in estimators() for spec in estimators()[name].models)
        kinds.update([SPEECH, NARRATION] if NARRATION in program.labels.assist else [])
    return [spec for spec in registered_models() if kinds.intersection((spec.name, *spec.kinds))]


def _row(spec: ModelSpec, find: Callable[[ModelSpec], LocalModel]) -> Row:
    row: Row = {"name": spec.name, "finds": list(spec.kinds), "publisher": spec.publisher, "licence": spec.licence}
    row |= {"extra": spec.extra, "pinned_sha256": spec.source.sha256}
    try:
        local_model = find(spec)
    except NoModelError as error:
        status = "absent" if isinstance(error, AbsentModelError) else "failed"
        return row | {"status": status, "path": None, "sha256": None, "problem": f"{error}."}
    if isinstance(spec.source, HubFiles) and local_model.model.sha256 != spec.source.sha256:
        row["licence"] = row["publisher"] = None  # the user's own model
    return row | {"status": "found", "path": str(local_model.path), "sha256": local_model.model.sha256, "problem": None}


def _show(rows: Sequence[Row], out: Output) -> None:
    if out.as_json:
        out.json(rows)
        return
    cells = (
        (
            row["name"],
            ", ".join(row["finds"] or ()),
            row["publisher"],
            row["licence"],
            row["extra"],
            row["status"],
            row["path"] or row["problem"],
        )
        for row in rows
    )
    out.table(("model", "finds", "publisher", "licence", "extra", "status", "where"), cells)
