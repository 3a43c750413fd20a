"""Loads a survey's trees into GeoPandas, and finds each one's nearest neighbour. The survey needs the gis extra.

python examples/trees_in_geopandas.py SURVEY_FOLDER
"""

import sys
from pathlib import Path

import geopandas

# In the map's metres; or, if the survey was placed on the earth, in its projected system.
trees = geopandas.read_file(Path(sys.argv[1]) / "trees.gpkg", layer="trees")
others = trees[["tree_id", "geometry"]].rename(columns={"tree_id": "neighbour_id"})
trees = trees.sjoin_nearest(others, how="left", distance_col="neighbour_distance", exclusive=True)
print(trees.filter(regex="^(tree_id|dbh_cm|dbh_in|neighbour_.*)$").round(2).to_csv(index=False), end="")
