"""How a gate is declared and run. Each gate lives beside the measurement that it judges."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

from pydantic import JsonValue

from egodata_assets.core.records.checks import Check, Disposition, Family
from egodata_assets.core.records.time import Interval


@dataclass(frozen=True)
class Finding:
    passed: bool | None  # None: it could not be measured
    message: str
    observed: JsonValue = None
    threshold: JsonValue = None
    stream: str | None = None
    population: str | None = None
    evidence: tuple[str, ...] = ()
    stretches: tuple[Interval, ...] = ()
    is_needed: bool = False  # what the program exports cannot do without it, as if it were under `required_checks`
    advice: str | None = None  # in place of the gate's, and given even if the check holds nothing


@dataclass(frozen=True)
class Gate[Subject]:
    name: str
    family: Family
    version: int
    otherwise: Disposition
    rule: str
    advice: str | None  # `{id}` stands for the capture
    observe: Callable[[Subject], Iterable[Finding]]

    def judge(self, subject: Subject, required: Collection[str] = (), capture: str = "") -> list[Check]:
        findings = list(self.observe(subject))
        if not findings and self.name in required:
            findings = [Finding(None, f"The program requires `{self.name}`, and there is nothing to run it on.")]
        return [self.check(finding, self.name in required or finding.is_needed, capture) for finding in findings]

    def check(self, finding: Finding, required: bool, capture: str) -> Check:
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
        """`reads` names the analyzers whose tables they read. One that nothing reads is not run."""
        self.family, self.reads = family, tuple(reads)
        self.declared: list[Gate[Subject]] = []

    def gate(
        self, otherwise: Disposition, advice: str | None = None, version: int = 1
    ) -> Callable[[Callable[[Subject], Iterable[Finding]]], Gate[Subject]]:
        def declare(observe: Callable[[Subject], Iterable[Finding]]) -> Gate[Subject]:
            rule = " ".join((observe.__doc__ or "").split())
            self.declared.append(Gate(observe.__name__, self.family, version, otherwise, rule, advice, observe))
            return self.declared[-1]

        return declare

    def judge(self, subject: Subject, required: Collection[str] = (), capture: str = "") -> list[Check]:
        return [check for gate in self.declared for check in gate.judge(subject, required, capture)]
