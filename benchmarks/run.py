"""Every benchmark, printed as Markdown. Run nothing else meanwhile."""

import calibrating
import cars
import counting
import detector
import diameters
import following
import identity
import inspecting
import kinds
import live
import localisation
import locating
import mapping
import memory
import odometry
import placing
import reading
import reporting
import rigs
import scaling
import scoring
import serving
import shift
import stereo
import thinning
from common import DATA

if DATA.is_dir():
    stereo.main()
    detector.main()
    localisation.main()
    cars.main()
    calibrating.main()
else:
    print(f"{DATA} is absent, so only simulated scenes are run. STEMLINE_DATA names another folder.")
scoring.main()
odometry.main()
identity.main()
diameters.main()
mapping.main()
rigs.main()
kinds.main()
reading.main()
live.main()
inspecting.main()
thinning.main()
placing.main()
memory.main()
following.main()
locating.main()
counting.main()
shift.main()
reporting.main()
serving.main()
scaling.main()
