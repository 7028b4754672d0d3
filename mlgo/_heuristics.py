"""The content of a file: its trees, and queries against them."""

from dataclasses import dataclass, field

from mlgo._errors import MlgoError, quote
from mlgo._features import features_of
from mlgo._nodes import Value
from mlgo._tree import Tree, decide, least_version
from mlgo._vocabulary import ASKED, MAX_TREES, as_tuple

TOO_MANY_TREES = f"a file may have at most {MAX_TREES} trees"


@dataclass(frozen=True, slots=True)
class Heuristics:
    """Trees in the order of their table, at most one for each (kind, target, dtype)."""

    trees: tuple[Tree, ...] = ()
    _by_key: dict[tuple[str, str, str], Tree] = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        trees = as_tuple(self.trees, "trees")
        if len(trees) > MAX_TREES:
            raise MlgoError(TOO_MANY_TREES)
        by_key: dict[tuple[str, str, str], Tree] = {}
        for tree in trees:
            if not isinstance(tree, Tree):
                raise MlgoError(f"expected a Tree, not {quote(tree)}")
            key = (tree.kind, tree.target, tree.dtype)
            if key in by_key:
                raise MlgoError(repeated_key(*key))
            by_key[key] = tree
        object.__setattr__(self, "trees", trees)
        object.__setattr__(self, "_by_key", by_key)

    @property
    def targets(self) -> tuple[str, ...]:
        """The names of the targets that have a tree, sorted."""
        return tuple(sorted({tree.target for tree in self.trees}))

    @property
    def version(self) -> int:
        """The least version of the format that holds these trees. Upstream reads version 1."""
        return max(map(least_version, self.trees), default=1)

    def tree(self, kind: str, target: str, dtype: str) -> Tree | None:
        """The tree with exactly this key. There is no wildcard, and case matters."""
        return self._by_key.get((kind, target, dtype))

    def query(
        self,
        kind: str,
        target: str,
        dtype: str,
        *,
        m: int | None = None,
        n: int | None = None,
        k: int | None = None,
        b: int = 1,
        trans_a: bool = False,
        trans_b: bool = False,
        align: int = 16,
        const_rhs: bool = False,
        conv: bool = False,
        **features: int,
    ) -> Value | None:
        """The answer for `b` products of an m x k matrix and a k x n one.

        That is a word for `gemm-type`, a `Choice` for `gemm-config`, and otherwise a tuple of integers.
        It is None if there is no such tree, or if the walk meets more than `Tree.MAX_DEPTH` branches.
        `align` is in bytes: a power of two that divides the address and row pitch of both inputs.
        Anything above 16 counts as 16.

        Version 3's kinds, such as `reduce-config`, take their own `features` instead, and give a `Choice`.
        """
        given = features | {
            name: size for name, size in zip("mnk", (m, n, k), strict=True) if size is not None
        }
        if kind not in ASKED:
            given |= {"b": b, "align": align, "trans_a": trans_a, "trans_b": trans_b}
            given |= {"const_rhs": const_rhs, "conv": conv}
        known, tree = features_of(kind, given), self.tree(kind, target, dtype)
        return None if tree is None else decide(tree, known)


def repeated_key(kind: str, target: str, dtype: str) -> str:
    return f"there is already a {kind} tree for target {quote(target)} and {dtype}"
