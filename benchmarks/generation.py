"""Times greedy decoding of exported language models beside onnxruntime, with as many threads, on a CPU.

Export a model with its past, using optimum-onnx, and then name its file:

    optimum-cli export onnx --model distilbert/distilgpt2 --task text-generation-with-past distilgpt2
    python -m benchmarks.generation distilgpt2/model.onnx

It exits with 1 if the two choose different tokens.
"""

import argparse
import sys
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

import acl

_PAST, _PRESENT = "past_key_values", "present"
_PAUSE_SECONDS = 0.1  # onnxruntime's threads spin for a while after a run

Feed = dict[str, Any]


def empty_past(session: Any) -> Feed:
    """Each is (batch, heads, tokens, size)."""
    inputs = (each for each in session.get_inputs() if each.name.startswith(_PAST))
    return {each.name: np.zeros((1, each.shape[1], 0, each.shape[3]), np.float32) for each in inputs}


def feed_for(session: Any, tokens: list[int], past: Feed) -> Feed:
    seen = next(iter(past.values())).shape[2]
    offered = {
        "input_ids": np.array([tokens], np.int64),
        "attention_mask": np.ones((1, seen + len(tokens)), np.int64),
        "position_ids": np.arange(seen, seen + len(tokens), dtype=np.int64)[None],
        **past,
    }
    return {each.name: offered[each.name] for each in session.get_inputs()}


def step(session: Any, tokens: list[int], past: Feed) -> tuple[int, Feed]:
    """The likeliest next token, and the past that includes `tokens`."""
    names = ["logits", *(name.replace(_PAST, _PRESENT) for name in past)]
    logits, *present = session.run(names, feed_for(session, tokens, past))
    return int(logits[0, -1].argmax()), dict(zip(past, present, strict=True))


def decode(session: Any, token: int, past: Feed, count: int) -> list[int]:
    tokens = [token]
    for _ in range(count):
        token, past = step(session, [token], past)
        tokens.append(token)
    return tokens


def prompt(length: int) -> list[int]:
    return [int(each) for each in np.random.default_rng(0).integers(100, 5000, length)]


def race(calls: Mapping[str, Callable[[], object]], rounds: int) -> tuple[float, float, bool]:
    """The least seconds of acl and of onnxruntime, taking turns, and whether their results are the same."""
    seconds: dict[str, list[float]] = {name: [] for name in calls}
    results = []
    for _ in range(rounds):
        for name, call in calls.items():
            time.sleep(_PAUSE_SECONDS)
            start = time.perf_counter()
            results.append(call())
            seconds[name].append(time.perf_counter() - start)
    return min(seconds["acl"]), min(seconds["onnxruntime"]), all(each == results[0] for each in results)


def report(what: str, ours: str, theirs: str, ratio: float, same: bool) -> bool:
    verdict = "the same tokens" if same else "OTHER TOKENS"
    print(f"  {what:24} acl {ours:>15}   onnxruntime {theirs:>15}   {ratio:.2f}x   {verdict}", flush=True)
    return same


def time_decoding(sessions: Mapping[str, Any], length: int, count: int, rounds: int) -> bool:
    """The prompt is not timed."""
    calls = {
        name: partial(decode, each, *step(each, prompt(length), empty_past(each)), count)
        for name, each in sessions.items()
    }
    ours, theirs, same = race(calls, rounds)
    speeds = (f"{count / each:.1f} tokens/s" for each in (ours, theirs))
    return report(f"{count} tokens after {length}", next(speeds), next(speeds), theirs / ours, same)


def time_step(sessions: Mapping[str, Any], length: int, rounds: int, repeats: int = 4) -> bool:
    """One step again and again, so that no shape changes."""
    token, past = step(peer := sessions["onnxruntime"], prompt(length), empty_past(peer))

    def repeated(session: Any) -> list[int]:
        return [step(session, [token], past)[0] for _ in range(repeats)]

    ours, theirs, same = race({name: partial(repeated, each) for name, each in sessions.items()}, 3 * rounds)
    times = (f"{each / repeats * 1e3:.2f} ms" for each in (ours, theirs))
    return report(f"one step after {length}", next(times), next(times), theirs / ours, same)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="+", type=Path, metavar="MODEL", help="an ONNX file")
    parser.add_argument("--prompt", type=int, default=16, help="tokens in the prompt")
    parser.add_argument("--tokens", type=int, default=64, help="tokens to decode; with 0, none")
    parser.add_argument("--past", type=int, nargs="*", default=[32, 128, 512], help="time a step after each")
    parser.add_argument("--rounds", type=int, default=3, help="the fastest counts")
    arguments, agreed = parser.parse_args(), []
    with acl.create_context() as context:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = context.device.compute_units
        for path in arguments.models:
            print(f"{path} on {context.device.name}, {options.intra_op_num_threads} threads")
            with acl.onnx.Session(path, context=context) as session:
                peer = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
                sessions = {"acl": session, "onnxruntime": peer}
                agreed += [time_step(sessions, length, arguments.rounds) for length in arguments.past]
                if arguments.tokens:
                    agreed.append(
                        time_decoding(sessions, arguments.prompt, arguments.tokens, arguments.rounds)
                    )
    return 0 if all(agreed) else 1


if __name__ == "__main__":
    sys.exit(main())
