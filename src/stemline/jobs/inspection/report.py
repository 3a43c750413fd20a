"""What an inspection found."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from stemline.core.errors import InputError

FORMAT_VERSION = 1


class Finding(NamedTuple):
    """An error stops a run or makes its results wrong, and a warning makes them less good."""

    level: str
    check: str
    message: str


@dataclass
class Report:
    kind: str
    facts: dict[str, Any] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)

    @property
    def is_usable(self) -> bool:
        return all(finding.level != "error" for finding in self.findings)

    def state(self, **facts: Any) -> None:
        """Those that are None are left out."""
        for name, value in facts.items():
            if value is not None:
                self.facts[name] = float(f"{value:.4g}") if isinstance(value, float) else value

    def stop(self, check: str, message: str) -> None:
        self.findings.append(Finding("error", check, message))

    def warn(self, check: str, message: str) -> None:
        self.findings.append(Finding("warning", check, message))

    def note(self, check: str, message: str) -> None:
        self.findings.append(Finding("note", check, message))

    @contextmanager
    def trying(self, check: str) -> Iterator[None]:
        """What a reader refuses here, it would refuse in a run."""
        try:
            yield
        except InputError as error:
            self.stop(check, str(error))

    def worst_first(self) -> list[Finding]:
        return sorted(self.findings, key=lambda finding: ("error", "warning", "note").index(finding.level))

    def as_json(self) -> dict[str, Any]:
        head = {"format_version": FORMAT_VERSION, "kind": self.kind, "usable": self.is_usable}
        return head | {"facts": self.facts, "findings": [finding._asdict() for finding in self.worst_first()]}

    def as_text(self) -> str:
        facts = {"kind": self.kind} | self.facts
        width = max(map(len, facts)) + 2
        lines = [f"{name:<{width}}{_shown(value)}" for name, value in facts.items()]
        findings = [f"{finding.level}: {finding.message}" for finding in self.worst_first()]
        verdict = "Nothing here would stop a run." if self.is_usable else "Mend the errors before a run."
        return "\n".join([*lines, "", *findings, verdict, ""])


def _shown(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, dict):
        return ", ".join(f"{name}: {_shown(one)}" for name, one in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(map(_shown, value))
    return "-" if value is None else f"{value:g}" if isinstance(value, float) else str(value)
