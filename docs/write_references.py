"""Writes the references of gates, stages, commands, program keys and the Python API. `make docs` runs it."""

import argparse
import inspect
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import BaseModel, TypeAdapter
from pydantic_core import to_jsonable_python

import egodata
from egodata_assets.cli.arguments import build_parser
from egodata_assets.cli.help import GROUPS, Parser
from egodata_assets.core.programs import Program
from egodata_assets.core.records.checks import Family
from egodata_assets.release.proofs import expectations
from egodata_assets.release.proofs.gates import LOADER_GATES
from egodata_assets.release.splits import leakage
from egodata_assets.stages import STAGES, all_gates

MARK = "<!-- `make docs` writes the rest of this page. -->\n"
_TYPES = {"string": "text", "integer": "whole number", "boolean": "true or false", "object": "mapping"}
_BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
_RATE = "rate, such as 30 or 30000/1001"  # the one value that pydantic has no type for
_FILLED_IN = {"name", "expectations", "embodiment_digest"}  # by egodata, as it reads the file


def gates() -> Iterator[str]:
    declared = [*all_gates(), *leakage.GATES.declared, *expectations.GATES.declared, *LOADER_GATES]
    for family in Family:
        yield f"\n### {family}\n\n| Gate | Rule | Otherwise |\n|---|---|---|"
        yield from (f"| `{g.name}` | {g.rule} | `{g.otherwise}` |" for g in declared if g.family is family)


def stages() -> Iterator[str]:
    yield "\n| Stage | Follows | Asset | Makes | Reads from the program | Gates |\n|---|---|---|---|---|---|"
    for stage in STAGES:
        keys = ", ".join(f"`{key}`" for key in stage.settings)
        is_asset = "yes" if stage.asset else "no"
        earlier = ", ".join(f"`{each.name}`" for each in stage.inputs)
        yield f"| `{stage.name}` | {earlier} | {is_asset} | {stage.description} | {keys} | {len(stage.gates)} |"


def commands() -> Iterator[str]:
    parsers = build_parser().subcommands
    for job, names in GROUPS.items():
        yield f"\n## {job}"
        for name in names:
            yield from _command(parsers[name])


def _command(parser: Parser) -> Iterator[str]:
    if parser.subcommands:
        for inner in parser.subcommands.values():
            yield from _command(inner)
        return
    shown = [each for each in parser._actions if each.dest != "help"]
    ordered = sorted(shown, key=lambda each: (bool(each.option_strings), not each.required, each.dest == "json"))
    usage = " ".join(map(_usage, ordered))
    summary = parser.description or ""
    yield f"\n### {parser.command}\n\n{summary[0].upper()}{summary[1:]}.\n"
    yield f"```\n{parser.prog} {usage}".rstrip() + "\n```"
    for group in parser._mutually_exclusive_groups:
        yield f"\nGive one of {', '.join(f'`{_name(each)}`' for each in group._group_actions)}."
    if told := [each for each in shown if each.help and each.dest != "json"]:
        yield ""
        yield from (f"- `{_name(each)}`: {(each.help or '') % vars(each)}" for each in told)
    yield "\nFor example:\n\n```sh\n" + "\n".join(parser.examples) + "\n```"


def _name(action: argparse.Action) -> str:
    return action.option_strings[0] if action.option_strings else _value(action)


def _value(action: argparse.Action) -> str:
    return "|".join(action.choices) if action.choices else str(action.metavar or action.dest.upper())


def _usage(action: argparse.Action) -> str:
    values = [_value(action)] * (action.nargs if isinstance(action.nargs, int) else 1)
    text = " ".join([*action.option_strings[:1], *values])
    is_repeated = action.nargs == "+" or isinstance(action, argparse._AppendAction)
    return (text if action.required else f"[{text}]") + "..." * is_repeated


def python_api() -> Iterator[str]:
    for name in egodata.__all__:
        item = getattr(egodata, name)
        yield f"\n## {name}\n"
        yield from _described(f"egodata.{name}", item)
        public = {key: member for key, member in vars(item).items() if inspect.isclass(item) and key[0] != "_"}
        if properties := {key: member for key, member in public.items() if isinstance(member, property)}:
            yield "\n| Attribute | Type | Holds |\n|---|---|---|"
            for key, member in properties.items():
                kind = _short(inspect.formatannotation(inspect.signature(member.fget).return_annotation))
                yield f"| `{key}` | <code>{kind.replace('|', '&#124;')}</code> | {inspect.getdoc(member)} |"
        for key, member in public.items():
            if inspect.isfunction(member):
                yield f"\n### {name}.{key}\n"
                yield from _described(f"{name.lower()}.{key}", member)


def _described(name: str, item: Any) -> Iterator[str]:
    if inspect.isfunction(item):
        signature = inspect.signature(item)
        parameters = [parameter for parameter in signature.parameters.values() if parameter.name != "self"]
        text = name + _short(str(signature.replace(parameters=parameters)))
        if len(text) > 100:  # a line for each parameter
            inner, _, result = text.partition("(")[2].rpartition(") -> ")
            lines = "".join(f"    {part},\n" for part in re.split(r", (?=\*|\w+: )", inner))
            text = f"{name}(\n{lines}) -> {result}"
        yield f"```python\n{text}\n```\n"
    yield re.sub(r"(?<!\n)\n(?!\n)", " ", inspect.getdoc(item) or "")


def _short(annotation: str) -> str:
    """Name each type without its module."""
    return re.sub(r"(?:[a-z_]+\.)+(?=[A-Za-z])|'(?=Project')|(?<=Project)'", "", annotation)


def program_keys() -> Iterator[str]:
    yield "\n| Key | Takes | Default |\n|---|---|---|"
    yield from _keys(Program, "", {})


def _keys(model: type[BaseModel], prefix: str, first_at: dict[type, str]) -> Iterator[str]:
    for name, field in ((name, field) for name, field in model.model_fields.items() if name not in _FILLED_IN):
        inner, suffix = _model_in(field.annotation)
        key = f"{prefix}{name}{suffix}"
        if inner and first_at.setdefault(inner, key) != key:
            yield f"| `{key}` | the keys of `{first_at[inner]}` | |"
        elif inner:
            yield from _keys(inner, f"{key}.", first_at)
        else:
            schema = TypeAdapter(field.rebuild_annotation()).json_schema()
            value = None if field.is_required() else to_jsonable_python(field.default)
            default = "required" if field.is_required() else "" if value in (None, [], {}) else f"`{_yaml(value)}`"
            yield f"| `{prefix}{name}` | {_takes(schema, schema.get('$defs', {}))} | {default} |"


def _model_in(annotation: Any) -> tuple[type[BaseModel] | None, str]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation, ""
    suffix = {dict: ".NAME", tuple: ".N"}.get(get_origin(annotation), "")
    return next(((model, suffix + rest) for model, rest in map(_model_in, get_args(annotation)) if model), (None, ""))


def _yaml(value: Any) -> str:
    return json.dumps(value).replace('"', "")


def _takes(schema: dict[str, Any], known: dict[str, Any]) -> str:
    if "$ref" in schema:
        return _takes(known[schema["$ref"].rpartition("/")[2]], known)
    if "anyOf" in schema:
        return " or ".join(dict.fromkeys(_takes(each, known) for each in schema["anyOf"] if each.get("type") != "null"))
    if values := [schema["const"]] if "const" in schema else schema.get("enum"):
        return ", ".join(f"`{each}`" for each in values)
    if "prefixItems" in schema:
        return f"{len(schema['prefixItems'])} numbers"
    if isinstance(each := schema.get("items") or schema.get("additionalProperties"), dict):
        return f"{'list of' if 'items' in schema else 'mapping to'} {_takes(each, known)}"
    bounds = ", ".join(f"{sign} {schema[key]:g}" for key, sign in _BOUNDS.items() if abs(schema.get(key, 1e9)) < 1e9)
    return f"{_TYPES.get(schema.get('type', ''), schema.get('type', _RATE))} {bounds}".strip()


def pages() -> dict[Path, str]:
    writers = {
        "reference/gates.md": gates,
        "reference/commands.md": commands,
        "reference/python.md": python_api,
        "reference/program-keys.md": program_keys,
        "concepts/architecture.md": stages,
    }
    return {
        path: path.read_text(encoding="utf-8").partition(MARK)[0] + MARK + "\n".join(write()) + "\n"
        for name, write in writers.items()
        for path in [Path(__file__).parent / name]
    }


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text, encoding="utf-8")
