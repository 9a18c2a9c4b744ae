import sys

from camolab.tools.cli import main

sys.exit(main())
