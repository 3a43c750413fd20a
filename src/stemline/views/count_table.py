"""A count log's totals as text."""

from collections.abc import Mapping, Sequence
from typing import Any


def totals_table(rows: Sequence[Mapping[str, Any]]) -> str:
    """A line for each row, and then one for each part over all the periods."""

    def clock(text: str) -> str:
        return f"{text[:10]} {text[11:19]}"

    def figures(row: Mapping[str, Any]) -> list[str]:
        return [*(str(row[name]) for name in ("part", "count", "doubtful", "unknown")), f"{row['missed_s']:.0f}"]

    lines = [["from", "to", "part", "count", "doubtful", "unknown", "missed s", ""]]
    for row in rows:
        note = f"incomplete: {row['reason']}" * row["incomplete"]
        lines.append([f"{clock(row['from'])} {row['from'][19:]}", clock(row["to"]), *figures(row), note])
    for part in dict.fromkeys(row["part"] for row in rows):
        own = [row for row in rows if row["part"] == part]
        sums = {name: sum(row[name] for row in own) for name in ("count", "doubtful", "unknown", "missed_s")}
        note = "incomplete" * any(row["incomplete"] for row in own)
        lines.append(["total", "", *figures({"part": part, **sums}), note])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    padded = (map("{:{}{}}".format, line, "<<<>>>><", widths) for line in lines)
    return "".join("  ".join(cells).rstrip() + "\n" for cells in padded)
