"""Loader: turns an offer into sessions, each of a group of nodes."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase

from acl.core import logger
from acl.onnx._session import Session
from acl.onnx.provider._groups import groups
from acl.onnx.provider._offer import Offer
from acl.onnx.provider._options import Options
from acl.onnx.provider._verdicts import Judge, checked_graph, reason_of
from acl.runtime import Context


@dataclass
class Loader:
    offer: Offer
    context: Context
    options: Options
    unmatched: set[str]  # those of `keep_f32` that have named no node so far

    def sessions(self, judge: Judge) -> Iterator[tuple[Sequence[int], Session]]:
        """Each with the places of its nodes."""
        refused, everything = judge.refusals(self.offer), range(len(self.offer.nodes))
        if refused and not any(each.loads for each in refused.values()):
            with suppress(Exception):
                checked_graph(self.offer, everything)
                refused = {}
        for place, refusal in refused.items():
            self._leave(place, refusal.reason)
        for group in groups(self.offer, refused):
            yield from self._in_pieces(group)

    def _leave(self, place: int, reason: object) -> None:
        logger.info("the %s stays with onnxruntime: %s", self.offer.label(place), reason)

    def _in_pieces(self, group: Sequence[int]) -> Iterator[tuple[Sequence[int], Session]]:
        """Nodes that each load alone may not load together. A group is then cut after as many as do."""
        while group:
            loads, fails, count = 0, len(group) + 1, len(group)
            longest, reason = None, None
            while count > loads:
                if isinstance(outcome := self._load(group[:count]), Session):
                    loads, longest = count, outcome
                else:
                    fails, reason = count, outcome
                count = (loads + fails) // 2
            if longest is None:
                self._leave(group[0], reason)
            else:
                yield group[:loads], longest
            group = group[max(loads, 1) :]

    def _load(self, places: Sequence[int]) -> Session | str:
        """A session of these nodes, or why there is none."""
        try:
            graph = self.offer.graph(places, copies=True)
            wanted = list(graph.outputs)
            session = Session(
                graph,
                context=self.context,
                precision=self.options.precision,
                keep_f32=self._kept_in(places),
                max_plans=self.options.max_plans,
            )
        except Exception as error:
            return reason_of(error)
        for made, each in zip(session.get_outputs(), wanted, strict=True):
            if made.dtype != each.dtype:
                return f"acl gives {made.name!r} as {made.dtype}, and onnxruntime as {each.dtype}"
        return session

    def _kept_in(self, places: Sequence[int]) -> list[str]:
        """Those of `keep_f32` that name one of these nodes."""
        if not (patterns := self.options.keep_f32):
            return []
        labels = {node.label for node in checked_graph(self.offer, places).nodes}
        found = [each for each in patterns if each in labels or any(fnmatchcase(x, each) for x in labels)]
        self.unmatched.difference_update(found)
        return found
