"""`python -m bindings.builder`: rebuild an editable install's library after a change to the C side."""

import sys
import tomllib

from ._library import IN_PLACE, ROOT, build

_project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
sys.exit(build(IN_PLACE, _project["version"], editable=True))
