import sys

from optikit.cli.main import main

sys.exit(main())
