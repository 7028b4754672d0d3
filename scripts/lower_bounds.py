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
# Where two extras differ, the later version comes last, and stays.
found = sorted(
    (bound.groups() for bound in bounds if bound), key=lambda each: [*map(int, each[1].split("."))]
)
print("\n".join(f"{name}=={version}" for name, version in sorted(dict(found).items())))
