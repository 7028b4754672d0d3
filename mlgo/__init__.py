"""Read, check, query and write `.mlgo` files: decision trees that choose a kernel from a shape.

The format is Arm Compute Library's, with versions 2 and 3 of our own; see docs/mlgo-format.md.
"""

from mlgo._choice import Choice
from mlgo._errors import MlgoError
from mlgo._files import dump, load, loads
from mlgo._heuristics import Heuristics
from mlgo._nodes import Branch, Leaf
from mlgo._tree import Tree
from mlgo._writer import dumps

__all__ = ["Branch", "Choice", "Heuristics", "Leaf", "MlgoError", "Tree", "dump", "dumps", "load", "loads"]
