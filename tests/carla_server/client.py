"""The command line with tiny judges. CARLA's client can abort a process, so it gets its own."""

import sys

from camolab.naturalness import Judges
from camolab.tools import inputs
from camolab.tools.cli import main
from tests.helpers import tiny_judge

inputs.load_judges = lambda *_, **__: Judges(tiny_judge(), tiny_judge())
sys.exit(main())
