"""Prints each lower bound in a pyproject.toml as an exact pin, for check_install.sh."""

import re
import sys
import tomllib
from pathlib import Path

settings = tomllib.loads(Path(sys.argv[1]).read_text())
project = settings["project"]
groups = [settings["build-system"]["requires"], project["dependencies"]]
groups += project["optional-dependencies"].values()
bounds = (re.match(r"([\w.-]+).*?>=\s*([\w.]+)", each) for group in groups for each in group)
print("\n".join(sorted({f"{bound[1]}=={bound[2]}" for bound in bounds if bound})))
