"""How a gate is declared and run. The gates themselves are in the `gates` package."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

from pydantic import JsonValue

from egodata_assets.core.errors import EgodataError
from egodata_assets.core.machine import raise_if_system_error
from egodata_assets.core.records.checks import Check, Disposition, Family
from egodata_assets.core.records.time import Interval


@dataclass(frozen=True)
class Finding:
    """What a gate observed about one subject, before it becomes a check."""

    passed: bool | None  # None: it could not be measured
    message: str
    observed: JsonValue = None
    threshold: JsonValue = None
    stream: str | None = None
    population: str | None = None
    evidence: tuple[str, ...] = ()
    stretches: tuple[Interval, ...] = ()
    is_needed: bool = False  # the export depends on it, so it counts as listed under `required_checks`
    advice: str | None = None  # replaces the gate's advice, and is shown even if the capture is not held

    def __post_init__(self) -> None:
        for name in ("passed", "observed", "threshold"):
            if to_python := getattr(getattr(self, name), "tolist", None):  # NumPy's numbers, booleans and arrays
                object.__setattr__(self, name, to_python())


@dataclass(frozen=True)
class Gate[Subject]:
    """A named rule that turns observations of a subject into checks."""

    name: str
    family: Family
    version: int
    otherwise: Disposition  # the disposition of a finding that fails
    rule: str
    advice: str | None  # `{id}` stands for the capture
    observe: Callable[[Subject], Iterable[Finding]]

    def judge(self, subject: Subject, required: Collection[str] = (), capture: str = "") -> list[Check]:
        """Run the gate. A required gate with nothing to observe gives one unverified check."""
        findings = self._findings(subject)
        if not findings and self.name in required:
            findings = [Finding(None, f"The program requires `{self.name}`, and there is nothing to run it on.")]
        return [self.check(finding, self.name in required or finding.is_needed, capture) for finding in findings]

    def _findings(self, subject: Subject) -> list[Finding]:
        try:
            return list(self.observe(subject))
        except Exception as error:
            module = self.observe.__module__
            if isinstance(error, EgodataError) or module.startswith("egodata_assets."):
                raise
            raise_if_system_error(error)
            raise EgodataError(
                f"The gate `{self.name}` of {module} failed ({type(error).__name__}: {error}). "
                "Fix it, or uninstall its package. EGODATA_DEBUG=1 shows the traceback."
            ) from error

    def check(self, finding: Finding, required: bool, capture: str) -> Check:
        """Convert a finding to a check, with the gate's advice if it holds the capture."""
        disposition = {True: Disposition.ACCEPT, False: self.otherwise, None: Disposition.UNVERIFIED}[finding.passed]
        needs_advice = (finding.passed is False and disposition.holds) or (finding.passed is None and required)
        advice = finding.advice or (self.advice if needs_advice else None)
        return Check(
            name=self.name,
            family=self.family,
            disposition=disposition,
            observed=finding.observed,
            threshold=finding.threshold,
            message=finding.message,
            advice=advice and advice.replace("{id}", capture),
            stream=finding.stream,
            population=finding.population,
            evidence=finding.evidence,
            stretches=finding.stretches,
            required=required,
            rule_version=self.version,
        )


class Gates[Subject]:
    """The gates of one family. A gate is a function that yields findings; its docstring is its rule."""

    def __init__(self, family: Family, reads: Collection[str] = ()) -> None:
        """Create an empty family. `reads` names the analyzers that its gates need; an unneeded one is not run."""
        self.family, self.reads = family, tuple(reads)
        self.declared: list[Gate[Subject]] = []

    def gate(
        self, otherwise: Disposition, advice: str | None = None, version: int = 1
    ) -> Callable[[Callable[[Subject], Iterable[Finding]]], Gate[Subject]]:
        """Return a decorator that declares a function as a gate of this family."""

        def declare(observe: Callable[[Subject], Iterable[Finding]]) -> Gate[Subject]:
            rule = " ".join((observe.__doc__ or "").split())
            self.declared.append(Gate(observe.__name__, self.family, version, otherwise, rule, advice, observe))
            return self.declared[-1]

        return declare

    def judge(self, subject: Subject, required: Collection[str] = (), capture: str = "") -> list[Check]:
        """Run every gate, in the order of declaration."""
        return [check for gate in self.declared for check in gate.judge(subject, required, capture)]
