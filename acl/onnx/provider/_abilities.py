"""What each release of onnxruntime lets a plug-in provider do. Asking for more makes a model fail to load."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Abilities:
    shares_graphs: bool  # earlier, it puts copies between providers, and has no kernel for them
    claims_again: bool  # earlier, the parts of each claim in a session get the same names
    takes_control_flow: bool  # earlier, a part is not given the outer values that its subgraphs read


def abilities_of(version: str) -> Abilities:
    release = [int(each) for each in re.findall(r"\d+", version)]
    return Abilities(release >= [1, 23, 1], release >= [1, 25], release >= [1, 27])
