"""Provider: acl's side of one onnxruntime session."""

from collections.abc import Mapping, Sequence

from acl._factory import create_context
from acl.core import Closeable, InvalidStateError, logger, warn
from acl.onnx._reader import _model_class
from acl.onnx._session import Session
from acl.onnx.provider._abilities import abilities_of
from acl.onnx.provider._loading import Loader
from acl.onnx.provider._offer import Offer
from acl.onnx.provider._options import read_options
from acl.onnx.provider._part import Part
from acl.onnx.provider._verdicts import Judge


class Provider(Closeable):
    """Nodes are claimed only once a Session has loaded them, so compiling has nothing to refuse."""

    _closed = True  # until __init__ has succeeded

    def __init__(self, version: str, entries: Mapping[str, str]) -> None:
        """`version` is onnxruntime's, and `entries` are the configuration of its session."""
        self._abilities = abilities_of(version)
        self._options = options = read_options(entries)
        _model_class()  # an error from here reaches the user, but one from a claim is only logged
        self.context = create_context(
            device=options.device,
            kernel_config_file=options.heuristics,
            ip_target=options.ip_target,
            cache_dir=options.cache_dir,
        )
        self._judge = Judge(self.context, self._abilities.takes_control_flow)
        self.parts: list[Part] = []
        self._claimed: list[Session] = []  # by the latest claim, and not yet kept
        self._unmatched = set(options.keep_f32)
        self._closed = False

    @property
    def closed(self) -> bool:
        return self._closed

    def claim(self, graph: bytes, owner: bytes) -> list[int]:
        """Each node's part, counted from 1, or else 0. `owner` is a subgraph's node, or empty."""
        self._claimed.clear()
        offer, judge = Offer.parse(graph), self._judge
        count = len(offer.nodes)
        if (owner or self.parts) and not self._abilities.claims_again:
            logger.info("this onnxruntime lets a provider claim only once, so %d nodes stay with it", count)
            return [0] * count
        if owner and _must_stay_whole(Offer.parse(owner), judge):
            return [0] * count
        numbers = [0] * count
        for places, session in Loader(offer, self.context, self._options, self._unmatched).sessions(judge):
            self._claimed.append(session)
            for place in places:
                numbers[place] = len(self._claimed)
        if self._claimed and not all(numbers) and not self._abilities.shares_graphs:
            warn("onnxruntime 1.23.0 cannot run a model in parts, so it runs all of this one; upgrade it")
            self._claimed, numbers = [], [0] * count
        while self._unmatched and not owner:  # the main graph is offered last
            warn(f"keep_f32 names {self._unmatched.pop()!r}, but the provider has taken no such node")
        taken = count - numbers.count(0)
        logger.info("the provider takes %d of %d nodes; parts: %d", taken, count, len(self._claimed))
        return numbers

    def keep(self, inputs: Sequence[str], outputs: Sequence[str]) -> int:
        """Add to `parts` the claimed one that has these outputs, and give its place."""
        for session in self._claimed:
            if set(outputs) == {each.name for each in session.get_outputs()}:
                self._claimed.remove(session)
                self.parts.append(Part(session, inputs, outputs))
                return len(self.parts) - 1
        raise InvalidStateError(f"onnxruntime asks for {list(outputs)}, which no claimed part gives")

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            for session in (*self._claimed, *(part.session for part in self.parts)):
                session.close()
            self.context.close()


def _must_stay_whole(owner: Offer, judge: Judge) -> bool:
    """A subgraph is offered before its node. Once any of it is taken, the node cannot be taken whole.

    Nor can onnxruntime expand it, as it must SequenceMap. The loop which that becomes is offered later.
    """
    return owner.nodes[0].op_type == "SequenceMap" or not judge.refusals(owner)
