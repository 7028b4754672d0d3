"""The life of a worker process. Messages are pickled over its standard input and output.

It answers a Setup with its Board, a Launch with the seconds that building took, and a Heat with what
the stopwatch yields and then None. An AclError that it sends is its last word.
"""

import os
import pickle
import queue
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from typing import Any

from acl.core import AclError, BuildError, Launch
from acl.runtime import Context
from acl.tuning._record import Board
from acl.tuning._stopwatch import Stopwatch


def serve(create_context: Callable[..., Context]) -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # drivers print
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=[requests], daemon=True).start()

    def send(message: object) -> None:
        pickle.dump(message, replies)
        replies.flush()

    try:
        setup = requests.get()
        context = create_context(**asdict(setup))
        board = Board(context.device, setup.enable_fast_math)
        stopwatch = cache(lambda: Stopwatch(context, board))
        send(board)
        while True:
            request = requests.get()
            if isinstance(request, Launch):
                send(_build(context, request))
            else:
                for message in stopwatch().run(request):
                    send(message)
                send(None)
    except AclError as error:
        send(error)
        os._exit(1)


def _listen(requests: "queue.SimpleQueue[Any]") -> None:
    """Ends the process when the tuner goes, even in the middle of a kernel that never would."""
    with suppress(EOFError, OSError, pickle.UnpicklingError), open(sys.stdin.fileno(), "rb") as stream:
        while True:
            requests.put(pickle.load(stream))
    os._exit(0)


def _build(context: Context, launch: Launch) -> float:
    engine, started = context._engine, time.perf_counter()
    with suppress(BuildError):  # the process that times it will meet the same error, and report it
        # A GPU's driver may translate a binary again as it loads it, and keeps the result in a cache of
        # its own. Loading it once here spares the process that measures.
        for _ in range(1 if engine.info.is_cpu else 2):
            engine.compiler._launch_program(launch, engine.settings.fast_math)
            engine.compiler.clear_programs_cache()
    return time.perf_counter() - started
