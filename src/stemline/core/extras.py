"""Libraries that a plain install leaves out."""

from importlib.util import find_spec

from stemline.core.errors import MissingExtra


def require_extra(module: str, extra: str, purpose: str) -> None:
    if not find_spec(module):
        raise MissingExtra(f'{purpose} needs {module}. In the stemline folder, run: pip install ".[{extra}]"')
