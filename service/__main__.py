import sys

from unbait.service.cli.main import main

sys.exit(main())
