"""`models list` and `models fetch`."""

from argparse import Namespace
from collections.abc import Callable, Sequence

from egodata_assets.cli.output import Output
from egodata_assets.core.errors import BadDataError, UsageError
from egodata_assets.core.models import registry
from egodata_assets.core.models.registry import MODELS, NARRATION, AbsentModelError, LocalModel, ModelSpec, NoModelError
from egodata_assets.core.records.privacy import SPEECH
from egodata_assets.pipeline.run import user_programs

type Row = dict[str, str | list[str] | None]


def list_models(arguments: Namespace, out: Output) -> int:
    specs = _named(arguments.names) or MODELS
    rows = [_row(spec, lambda spec: registry.find_model(spec.kinds[0], download=False)) for spec in specs]
    _show(rows, out)
    return int(any(row["status"] == "failed" for row in rows))


def fetch(arguments: Namespace, out: Output) -> int:
    rows = []
    for spec in _named(arguments.names) or _used_by_programs(out):
        with out.bar(f"Fetching {spec.name}", None):
            rows.append(_row(spec, registry.fetch_model))
    if out.as_json or rows:
        _show(rows, out)
    else:
        out.say("No program uses a model. `egodata models list` has the names to fetch one by.")
    failed = [str(row["name"]) for row in rows if row["status"] != "found"]
    if failed:
        out.warn(f"Not fetched: {', '.join(failed)}.")
    return int(bool(failed))


def _named(names: Sequence[str]) -> list[ModelSpec]:
    """A model goes by its own name, and by what it finds."""
    known = {name: spec for spec in MODELS for name in (spec.name, *spec.kinds)}
    if unknown := [name for name in names if name.lower() not in known]:
        raise UsageError(f"There is no model {unknown[0]!r}. Choose from {', '.join(spec.name for spec in MODELS)}.")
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
        kinds.update([SPEECH, NARRATION] if NARRATION in program.labels.assist else [])
    return [spec for spec in MODELS if kinds.intersection(spec.kinds)]


def _row(spec: ModelSpec, find: Callable[[ModelSpec], LocalModel]) -> Row:
    row: Row = {"name": spec.name, "finds": list(spec.kinds), "licence": spec.licence}
    try:
        found = find(spec)
    except NoModelError as error:
        status = "absent" if isinstance(error, AbsentModelError) else "failed"
        return row | {"status": status, "path": None, "sha256": None, "problem": f"{error}."}
    if isinstance(spec.source, registry.Pin) and found.model.sha256 != spec.source.sha256:
        row["licence"] = None  # the user's own model
    return row | {"status": "found", "path": str(found.path), "sha256": found.model.sha256, "problem": None}


def _show(rows: Sequence[Row], out: Output) -> None:
    if out.as_json:
        out.json(rows)
        return
    cells = (
        (row["name"], ", ".join(row["finds"] or ()), row["licence"], row["status"], row["path"] or row["problem"])
        for row in rows
    )
    out.table(("model", "finds", "licence", "status", "where"), cells)
