"""What a thinning is to leave, and what it may not touch."""

from typing import Any, Literal

import numpy as np
import shapely
from pydantic import ConfigDict, Field, field_serializer, field_validator

from stemline.core.errors import InputError
from stemline.core.settings import Settings
from stemline.forest.stand import covers
from stemline.forest.tree_list import TreeList, basal_area_m2, label_key

NOT_MEASURED, SPECIES_NOT_KNOWN = "its diameter was not measured", "its species is not known, and may be one to keep"
OUTSIDE_BOUNDARY = "outside the boundary"


class Prescription(Settings):
    """The target is a floor, and holds for the ground inside the boundary."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    basal_area_m2_ha: float | None = Field(None, ge=0)
    stems_per_ha: float | None = Field(None, ge=0)
    thin_from: Literal["below", "above"] = "below"
    min_cut_dbh_cm: float = Field(0, ge=0)
    max_cut_dbh_cm: float | None = Field(None, gt=0)
    spacing_m: float = Field(0, ge=0, le=100)  # the least between two trees that stay
    keep_species: tuple[str, ...] = ()
    boundary: shapely.Geometry | None = None  # in the trees' frame, in metres; or its WKT

    def __init__(self, **values: Any) -> None:
        super().__init__(**values)
        if self.basal_area_m2_ha is not None and self.stems_per_ha is not None:
            raise InputError("The prescription has two targets. Give either a basal area or a number of stems.")
        if self.target is None and not self.spacing_m:
            raise InputError("The prescription has no target. Give a basal area, a number of stems or a spacing.")
        if self.max_cut_dbh_cm is not None and self.max_cut_dbh_cm < self.min_cut_dbh_cm:
            raise InputError("The prescription's largest diameter to cut is under its smallest. Exchange them.")

    @field_validator("boundary", mode="before")
    @classmethod
    def _from_wkt(cls, boundary: Any) -> Any:
        return (shapely.from_wkt(boundary, on_invalid="ignore") or boundary) if isinstance(boundary, str) else boundary

    @field_serializer("boundary")
    def _as_wkt(self, boundary: shapely.Geometry | None) -> str | None:
        return None if boundary is None else boundary.wkt

    @property
    def target(self) -> float | None:
        return self.stems_per_ha if self.basal_area_m2_ha is None else self.basal_area_m2_ha

    @property
    def target_kind(self) -> str:
        """The ending of the target's name."""
        return "m2_ha" if self.stems_per_ha is None else "per_ha"

    def amounts(self, dbh_cm: np.ndarray) -> np.ndarray:
        """What each stem adds to the quantity that the target is for."""
        return basal_area_m2(dbh_cm) if self.stems_per_ha is None else np.ones_like(dbh_cm)

    def ranks(self, dbh_cm: np.ndarray) -> np.ndarray:
        """The lowest goes first."""
        return dbh_cm if self.thin_from == "below" else -dbh_cm

    def protections(self, trees: TreeList) -> np.ndarray:
        """Why each tree may not be cut; empty if it may."""
        kept = {label_key(name) for name in self.keep_species}
        rules = {
            OUTSIDE_BOUNDARY: self.boundary is not None and trees.placed & ~covers(self.boundary, trees.xy_m),
            "it has no position, and may be outside the boundary": self.boundary is not None and ~trees.placed,
            "a species to keep": bool(kept) and np.array([label_key(name) in kept for name in trees.species], bool),
            NOT_MEASURED: np.isnan(trees.dbh_cm),
            "under the smallest diameter to cut": trees.dbh_cm < self.min_cut_dbh_cm - 1e-9,
            "over the largest diameter to cut": trees.dbh_cm > (self.max_cut_dbh_cm or np.inf) + 1e-9,
            SPECIES_NOT_KNOWN: bool(kept) and trees.species == "",
        }
        reasons = np.full(len(trees), "", object)
        for reason, holds in reversed(rules.items()):
            reasons[holds] = reason
        return reasons
