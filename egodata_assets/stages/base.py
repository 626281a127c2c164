"""How a stage is declared. Order, subsets, staleness and Dagster's graph all follow from these declarations."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from egodata_assets.core.gates import Gate, Gates
from egodata_assets.core.records.base import digest_of


@dataclass(frozen=True, eq=False)
class Stage[Result]:
    """One step of a capture's way to its episodes. Its gates judge its result."""

    name: str
    description: str
    version: int
    inputs: tuple["Stage[Any]", ...]
    settings: tuple[str, ...]  # the keys of the program that it and its gates read
    outputs: Mapping[str, int]  # the folders that it writes under `working/CAPTURE/`, each with its version
    gate_groups: Callable[[], Sequence[Gates[Any]]]  # called late, since plug-ins add to them
    kind: str | None  # the tool that Dagster shows on its asset
    compute: Callable[..., Result | None]

    @property
    def asset(self) -> str | None:
        """Return its asset's key in Dagster, or None for a stage that is too small to be one."""
        return self.name if self.kind else None

    @property
    def gates(self) -> list[Gate[Any]]:
        """Return its gates, in the order in which they are judged."""
        return [gate for group in self.gate_groups() for gate in group.declared]

    @cached_property
    def upstream(self) -> tuple["Stage[Any]", ...]:
        """Return every stage that it depends on, each after its own inputs."""
        return tuple(dict.fromkeys(stage for direct in self.inputs for stage in (*direct.upstream, direct)))

    @property
    def code_version(self) -> str:
        """Return a digest that changes with the version of the stage, of an output or of a gate."""
        return digest_of(self.name, self.version, self.outputs, {gate.name: gate.version for gate in self.gates})


def stage[Result](
    *,
    version: int,
    inputs: Sequence[Stage[Any]] = (),
    settings: Sequence[str] = (),
    outputs: Mapping[str, int] | None = None,
    gates: Sequence[Gates[Any]] | Callable[[], Sequence[Gates[Any]]] = (),
    kind: str | None = None,
) -> Callable[[Callable[..., Result | None]], Stage[Result]]:
    """Declare a function as a stage. It takes the capture and then the result of each input.

    It returns None if there is nothing to do, and the stages that take its result are then skipped.
    """

    def declare(compute: Callable[..., Result | None]) -> Stage[Result]:
        description = " ".join((inspect.getdoc(compute) or "").partition("\n\n")[0].split())
        groups = gates if callable(gates) else lambda: gates
        return Stage(
            compute.__name__, description, version, tuple(inputs), tuple(settings), outputs or {}, groups, kind, compute
        )

    return declare
