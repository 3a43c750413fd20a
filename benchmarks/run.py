"""Every benchmark, printed as Markdown. Run nothing else meanwhile."""

import detector
import identity
import memory
import odometry
import scoring
import stereo
from common import DATA

if DATA.is_dir():
    stereo.main()
    detector.main()
else:
    print(f"{DATA} is absent, so only simulated walks are run. STEMLINE_DATA names another folder.")
scoring.main()
odometry.main()
identity.main()
memory.main()
