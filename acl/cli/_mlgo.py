"""`acl mlgo`: check, query and show heuristics files."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Annotated, Any

import typer

import mlgo
from acl.cli._options import Json
from acl.cli._output import complain, fail, print_json, print_table, printable

app = typer.Typer(help="Check, query and show .mlgo heuristics files.", no_args_is_help=True)

# `show` sets deeper nodes out on their own, which keeps its output linear in the size of the tree.
_DEEPEST_INDENT = 12

_Value = str | tuple[int, ...] | mlgo.Choice

_File = Annotated[str, typer.Argument(metavar="FILE", help="An .mlgo file.")]
_Kind = Annotated[str | None, typer.Option(help="Only this heuristic type, such as gemm-type.")]
_Target = Annotated[str | None, typer.Option(help="Only this target, such as g77. Case matters.")]
_Dtype = Annotated[str | None, typer.Option(help="Only this data type, such as f32.")]


@app.command()
def check(
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="One or more .mlgo files.")],
    as_json: Json = False,
) -> None:
    """Check files against every rule of the format. Exits with 1 if any is bad."""
    reports = [_check_file(file) for file in files]
    good = [report for report in reports if report["ok"]]
    if as_json:
        print_json(reports)
    elif good:
        print_table(
            ("File", "Status", "Version", "Trees", "Nodes", "Targets"),
            ((r["path"], "ok", r["version"], r["trees"], r["nodes"], ", ".join(r["targets"])) for r in good),
        )
    if len(good) < len(reports):
        raise typer.Exit(1)


@app.command()
def query(
    file: _File,
    features: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME=N]...", help="For other kinds than products, such as length=4096."),
    ] = None,
    m: Annotated[int | None, typer.Option("-m", "--m", help="Rows of the left matrix.")] = None,
    n: Annotated[int | None, typer.Option("-n", "--n", help="Columns of the right matrix.")] = None,
    k: Annotated[int | None, typer.Option("-k", "--k", help="The inner size.")] = None,
    b: Annotated[int, typer.Option("-b", "--b", help="Batches.")] = 1,
    kind: _Kind = None,
    target: _Target = None,
    dtype: _Dtype = None,
    trans_a: Annotated[bool, typer.Option("--trans-a", help="The left matrix is transposed.")] = False,
    trans_b: Annotated[bool, typer.Option("--trans-b", help="The right matrix is transposed.")] = False,
    align: Annotated[int, typer.Option(help="Bytes that divide both inputs' address and row pitch.")] = 16,
    const_rhs: Annotated[bool, typer.Option("--const-rhs", help="The right matrix is constant.")] = False,
    conv: Annotated[bool, typer.Option("--conv", help="The product is a convolution.")] = False,
    as_json: Json = False,
) -> None:
    """Print what each tree answers for one shape. Exits with 1 if there is no answer."""
    problem: dict[str, Any] = dict(map(_feature, features or ()))
    sizes = {name: size for name, size in zip("mnk", (m, n, k), strict=True) if size is not None}
    if len(sizes) != (0 if problem else 3):
        raise typer.BadParameter("give -m, -n and -k, or else features as NAME=N")
    if sizes:
        problem = sizes | {"b": b, "align": align}
        problem |= {"trans_a": trans_a, "trans_b": trans_b, "const_rhs": const_rhs, "conv": conv}
    heuristics = _load(file)
    selected = _select(file, heuristics, kind, target, dtype)
    if not selected:
        fail(f"{file}: the file has no trees")
    if not (trees := [tree for tree in selected if problem.keys() <= set(tree.query_names)]):
        kinds = dict.fromkeys(f"{tree.kind} takes {', '.join(tree.query_names)}" for tree in selected)
        fail(f"{file}: no tree takes {', '.join(sizes or problem)}; {'; '.join(kinds)}")
    try:
        answers = [(tree, heuristics.query(tree.kind, tree.target, tree.dtype, **problem)) for tree in trees]
    except mlgo.MlgoError as error:
        fail(str(error))

    if as_json:
        print_json([_key_json(tree) | {"value": _value_json(value)} for tree, value in answers])
    else:
        print_table(
            ("Target", "Type", "Kind", "Answer"),
            ((tree.target, tree.dtype, tree.kind, _value_text(tree, value)) for tree, value in answers),
        )
    for tree, value in answers:
        if value is None:
            fail(f"{file}: {_title(tree)} has no answer within {tree.MAX_DEPTH} branches")


@app.command()
def show(
    file: _File,
    kind: _Kind = None,
    target: _Target = None,
    dtype: _Dtype = None,
    as_json: Json = False,
) -> None:
    """Print trees as nested conditions, with each node's id in the margin."""
    heuristics = _load(file)
    trees = _select(file, heuristics, kind, target, dtype)
    if as_json:
        print_json({"version": heuristics.version, "trees": [_tree_json(tree) for tree in trees]})
    else:
        typer.echo("\n\n".join("\n".join(_outline(tree)) for tree in trees) or "The file has no trees.")


def _feature(text: str) -> tuple[str, int]:
    name, _, number = text.partition("=")
    if not (number.isdecimal() and len(number) < 19):
        raise typer.BadParameter(f"{text!r} is not a name, '=' and a whole number")
    return name, int(number)


def _load(file: str) -> mlgo.Heuristics:
    try:
        return mlgo.load(file)
    except mlgo.MlgoError as error:
        fail(str(error))


def _select(
    file: str, heuristics: mlgo.Heuristics, kind: str | None, target: str | None, dtype: str | None
) -> Sequence[mlgo.Tree]:
    """The trees that pass the filters. A filter that leaves none is an error."""
    trees: Sequence[mlgo.Tree] = heuristics.trees
    filters = {"target": target, "dtype": dtype and dtype.lower(), "kind": kind and kind.lower()}
    asked = []
    for column, wanted in filters.items():
        if wanted is None:
            continue
        asked.append(f"{column} {wanted!r}")
        present = sorted({getattr(tree, column) for tree in trees})
        if wanted not in present:
            hint = f"--{column} can be {', '.join(present)}" if present else "the file has no trees"
            fail(f"{file}: no tree for {', '.join(asked)}; {hint}")
        trees = [tree for tree in trees if getattr(tree, column) == wanted]
    return trees


def _check_file(file: str) -> dict[str, Any]:
    try:
        heuristics = mlgo.load(file)
    except mlgo.MlgoError as error:
        complain(str(error))
        fault = {"line": error.line, "column": error.column, "cause": error.cause}
        return {"path": file, "ok": False, "error": fault}
    warnings = [
        f"{_title(tree)} is {depth} branches deep; a query that meets more than "
        f"{tree.MAX_DEPTH} has no answer"
        for tree in heuristics.trees
        if (depth := _depth(tree)) > tree.MAX_DEPTH
    ]
    for warning in warnings:
        complain(f"{file}: warning: {warning}")
    return {
        "path": file,
        "ok": True,
        "version": heuristics.version,
        "trees": len(heuristics.trees),
        "nodes": sum(len(tree.nodes) for tree in heuristics.trees),
        "targets": heuristics.targets,
        "warnings": warnings,
    }


def _depth(tree: mlgo.Tree) -> int:
    """The number of branches on the longest path."""
    branches = {node.id: node for node in tree.nodes if isinstance(node, mlgo.Branch)}
    depth, level = 0, [0]
    while level := [
        child for at in level if at in branches for child in (branches[at].if_true, branches[at].if_false)
    ]:
        depth += 1
    return depth


def _outline(tree: mlgo.Tree) -> Iterator[str]:
    nodes = {node.id: node for node in tree.nodes}
    margin = len(str(max(nodes)))

    def line(node_id: int | str, indent: int, text: str) -> str:
        return f"{node_id:>{margin}}  {'  ' * indent}{text}"

    yield printable(f"{_title(tree)} (nodes: {len(nodes)}, depth: {_depth(tree)})")
    roots = deque([0])
    while roots:
        root = roots.popleft()
        if root != 0:
            yield f"from node {root}:"
        pending = [(root, 0, False)]
        while pending:
            node_id, indent, otherwise = pending.pop()
            node = nodes[node_id]
            if isinstance(node, mlgo.Leaf):
                if otherwise:
                    yield line("", indent, "else:")
                yield line(node_id, indent + otherwise, _value_text(tree, node.value))
            elif indent == _DEEPEST_INDENT:
                yield line("", indent, f"go to node {node_id}")
                roots.append(node_id)
            else:
                yield line(node_id, indent, f"{'elif' if otherwise else 'if'} {node}:")
                pending += [(node.if_false, indent, True), (node.if_true, indent + 1, False)]


def _title(tree: mlgo.Tree) -> str:
    return f"{tree.kind} for {tree.target}, {tree.dtype}"


def _value_text(tree: mlgo.Tree, value: _Value | None) -> str:
    if isinstance(value, tuple):
        return ", ".join(f"{name}={item}" for name, item in zip(tree.item_names, value, strict=True))
    return "no answer" if value is None else str(value)


def _value_json(value: _Value | None) -> object:
    return {"family": value.family, "fields": dict(value.fields)} if isinstance(value, mlgo.Choice) else value


def _key_json(tree: mlgo.Tree) -> dict[str, object]:
    return {"kind": tree.kind, "target": tree.target, "dtype": tree.dtype}


def _tree_json(tree: mlgo.Tree) -> dict[str, object]:
    branch_fields = ("id", "feature", "operator", "threshold", "if_true", "if_false")
    nodes = [
        {"id": node.id, "value": _value_json(node.value)}
        if isinstance(node, mlgo.Leaf)
        else {name: getattr(node, name) for name in branch_fields}
        for node in tree.nodes
    ]
    entry = {name: getattr(tree, name) for name in ("cores", "priority", "behaviour", "variables")}
    return _key_json(tree) | entry | {"depth": _depth(tree), "nodes": nodes}
