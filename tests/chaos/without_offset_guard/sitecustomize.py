"""The negative control: disables the offset guard in each process with this directory on its PYTHONPATH."""

from unittest.mock import patch

from unbait.stream.consumer import committer

# The name comes from the function, so a rename cannot leave this patching an unused attribute.
patch.object(committer, committer.continues_offsets.__name__, lambda *_: True).start()
