"""The base of every group of settings."""

from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from stemline.core.errors import InputError
from stemline.core.names import suggestion


class Settings(BaseModel):
    """Immutable, and strict about names and ranges."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def __init__(self, **values: Any) -> None:
        known = type(self).model_fields
        for name in values:
            if name not in known:
                raise InputError(f"{type(self).__name__} has no setting {name}. {suggestion(name, known)}")
        try:
            super().__init__(**values)
        except ValidationError as error:
            faults = (f"Setting {fault['loc'][0]} = {fault['input']!r}: {fault['msg']}." for fault in error.errors())
            raise InputError(" ".join(faults)) from None
