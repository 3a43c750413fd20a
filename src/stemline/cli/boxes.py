"""Boxes as people type them."""

import math
import re
from typing import Any

from typer.core import TyperCommand

from stemline.core.errors import InputError

BOX_OPTIONS = ("--box", "--region", "--gate")


class BoxParser(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        return super().parse_args(ctx, join_boxes(args))


def join_boxes(args: list[str]) -> list[str]:
    """Puts `--box 1 2 3 4` and `--box 1, 2, 3, 4` back together, which the shell took apart."""
    joined: list[str] = []
    for word in args:
        is_short = len(joined) > 1 and joined[-2] in BOX_OPTIONS and len(_cells(joined[-1])) < 4
        if is_short and re.fullmatch(r"[-+\d.,]+", word):
            joined[-1] += f" {word}"
        else:
            joined.append(word)
    return joined


def parse_box(text: str, option: str = "--box", meaning: str = "left, top, width and height") -> list[float]:
    try:
        numbers = [float(cell) for cell in _cells(text.replace("\u2212", "-"))]
    except ValueError:
        numbers = []
    if len(numbers) != 4 or not math.isfinite(sum(numbers)):
        raise InputError(f"{option} {text[:60]!r} is not four numbers. Give {meaning}, as 40,25.5,60,80.")
    return numbers


def _cells(text: str) -> list[str]:
    return re.findall(r"[^\s,;()\[\]]+", text)
