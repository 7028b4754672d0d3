"""`acl generate` and `acl chat`: text from a language model."""

import re
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import typer

import acl
from acl.cli import _model, _options
from acl.cli._output import complain, print_json, print_table, printable

if TYPE_CHECKING:
    from acl.llm import Model

_BENCHMARK_PROMPT, _BENCHMARK_TOKENS, _BENCHMARK_RUNS = 512, 128, 3
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # characters that would drive a terminal

Source = Annotated[
    str, typer.Argument(metavar="MODEL", help="A .gguf file, a folder of safetensors, or a name on the hub.")
]
Quantize = Annotated[
    str | None,
    typer.Option(metavar="TYPE", help="Quantise float weights as they load, such as to q4_0 or q8_0."),
]
Precision = Annotated[
    _model.Precision | None,
    typer.Option(help="Of the cache and the products. Default: f16, or f32 on a CPU."),
]
ContextLength = Annotated[
    int | None, typer.Option(metavar="N", min=1, help="The most tokens. Default: the model's, up to 8192.")
]
System = Annotated[str | None, typer.Option(metavar="TEXT", help="The system message.")]
MaxTokens = Annotated[int | None, typer.Option(metavar="N", min=0, help="The longest answer.")]
Temperature = Annotated[float, typer.Option(min=0, help="0 takes the likeliest token each time.")]
TopK = Annotated[int, typer.Option(metavar="N", min=0, help="Draw from the N likeliest tokens only.")]
TopP = Annotated[float, typer.Option(min=0, max=1, help="Draw from the likeliest that add up to this.")]
MinP = Annotated[float, typer.Option(min=0, max=1, help="Drop tokens under this share of the best's chance.")]
Penalty = Annotated[float, typer.Option(help="Above 1, makes tokens that have appeared less likely.")]
Seed = Annotated[int | None, typer.Option(metavar="N", min=0, help="Draw the same tokens each time.")]

_LOADING = "source", "quantize", "precision", "context_length", "device", "heuristics"
_SAMPLING = "max_tokens", "temperature", "top_k", "top_p", "min_p", "repetition_penalty", "seed"


def generate(
    command: typer.Context,
    source: Source,
    prompt: Annotated[str | None, typer.Argument(metavar="PROMPT", help="The text, or - to read it.")] = None,
    raw: Annotated[bool, typer.Option("--raw", help="Continue the text, with no chat template.")] = False,
    benchmark: Annotated[
        bool, typer.Option("--benchmark", help="Also time a prompt of 512 tokens, and generating 128.")
    ] = False,
    system: System = None,
    quantize: Quantize = None,
    precision: Precision = None,
    context_length: ContextLength = None,
    max_tokens: MaxTokens = None,
    temperature: Temperature = 0,
    top_k: TopK = 0,
    top_p: TopP = 1,
    min_p: MinP = 0,
    repetition_penalty: Penalty = 1,
    seed: Seed = None,
    device: _options.Device = None,
    heuristics: _options.Heuristics = None,
    as_json: _options.Json = False,
) -> None:
    """Have a language model answer a prompt, or continue it if the model has no chat template."""
    if prompt is None and not benchmark:
        raise typer.BadParameter("give one, or - to read it from standard input", param_hint="PROMPT")
    if raw and system is not None:
        raise typer.BadParameter("it needs the chat template, which --raw leaves out", param_hint="--system")
    prompt = sys.stdin.read() if prompt == "-" else prompt
    report: dict[str, Any] = {}
    with _loaded(*(command.params[name] for name in _LOADING)) as model:
        if prompt is not None:
            if raw or (model.tokenizer.chat_template is None and system is None):
                ids = model.tokenizer.encode(prompt, control=False)
            else:
                ids = model.tokenizer.chat([*_opening(system), {"role": "user", "content": prompt}])
            answer = _Answer(model, is_shown=not as_json)
            answer.write(ids, command.params)
            report |= answer.report
        if benchmark:
            with _model.showing_builds(model.context):
                report["tokens_per_second"] = rates = _benchmark(model)
            if not as_json:
                rows = [(name, f"{rate:,.1f}") for name, rate in rates.items()]
                print_table(("test", "tokens/s"), rows, numeric=["tokens/s"])
    if as_json:
        print_json(report)


def chat(
    command: typer.Context,
    source: Source,
    system: System = None,
    quantize: Quantize = None,
    precision: Precision = None,
    context_length: ContextLength = None,
    max_tokens: MaxTokens = None,
    temperature: Temperature = 0,
    top_k: TopK = 0,
    top_p: TopP = 1,
    min_p: MinP = 0,
    repetition_penalty: Penalty = 1,
    seed: Seed = None,
    device: _options.Device = None,
    heuristics: _options.Heuristics = None,
) -> None:
    """Talk with a language model. Ctrl-C ends an answer, /clear starts over, and Ctrl-D or /exit leaves."""
    with _loaded(*(command.params[name] for name in _LOADING)) as model:
        model.tokenizer.chat([*(messages := _opening(system)), {"role": "user", "content": ""}])
        model.generate(
            [0], **{name: command.params[name] for name in _SAMPLING}
        )  # both only for their checks
        for line in _lines():
            if line == "/clear":
                messages = _opening(system)
                continue
            answer, asked = _Answer(model, is_shown=True), [*messages, {"role": "user", "content": line}]
            try:
                with suppress(KeyboardInterrupt):
                    answer.write(model.tokenizer.chat(asked), command.params)
            except acl.InvalidArgumentError as error:
                complain(f"acl: {error}. That message is dropped; /clear starts a new chat")
            else:
                messages = [*asked, {"role": "assistant", "content": answer.text}]


def _lines() -> Iterator[str]:
    if is_typed := sys.stdin.isatty():
        with suppress(ImportError):
            import readline  # noqa: F401 (gives input() editing and history)
    with suppress(EOFError):
        while (line := input("> " * is_typed)).strip() != "/exit":
            if line.strip():
                yield line.strip()


def _opening(system: str | None) -> list[dict[str, str]]:
    return [] if system is None else [{"role": "system", "content": system}]


@contextmanager
def _loaded(
    source: str,
    quantize: str | None,
    precision: Any,
    context_length: int | None,
    device: str | None,
    heuristics: str | None,
) -> Iterator["Model"]:
    shown, started = -1, time.perf_counter()

    def progress(done: int, total: int) -> None:
        """In place on a terminal, or else a line every few seconds."""
        nonlocal shown, started
        percent, is_typed = 100 * done // total, sys.stderr.isatty()
        if percent != shown and (is_typed or time.perf_counter() - started > 5):
            shown, started, text = percent, time.perf_counter(), f"acl: loading the model: {percent}%"
            print(
                " " * len(text) if is_typed and done == total else text,
                end="\r" if is_typed else "\n",
                file=sys.stderr,
            )

    with (
        _options.open_context(device, heuristics) as context,
        acl.llm.load(
            source,
            context=context,
            quantize=quantize,
            precision=precision,
            context_length=context_length,
            progress=progress,
        ) as model,
    ):
        yield model


class _Answer:
    """`text` and `report` hold what came, even if it was interrupted."""

    def __init__(self, model: "Model", is_shown: bool) -> None:
        self._model, self._is_shown, self.text = model, is_shown, ""
        self._times: list[float] = []
        self.report: dict[str, Any] = {}

    def write(self, ids: list[int], options: dict[str, Any]) -> None:
        model = self._model
        tokens = model.generate(ids, **{name: options[name] for name in _SAMPLING})
        started, before = time.perf_counter(), model.tokens_read
        try:
            with closing(tokens), ExitStack() as waiting:
                waiting.enter_context(_model.showing_builds(model.context))
                for piece in model.tokenizer.stream(self._timed(tokens), ids):
                    waiting.close()
                    self.text += piece
                    if self._is_shown:
                        print(_CONTROL.sub(lambda found: printable(found[0]), piece), end="", flush=True)
        finally:
            self._sum_up(started, model.tokens_read - before, len(ids))

    def _timed(self, tokens: Iterator[int]) -> Iterator[int]:
        for token in tokens:
            self._times.append(time.perf_counter())
            yield token

    def _sum_up(self, started: float, read: int, prompt: int) -> None:
        times = self._times
        first = times[0] - started if times else None
        # The median leaves out the planning of the first step.
        rate = 1 / float(np.median(np.diff(times))) if len(times) > 1 else None
        self.report = {"text": self.text, "prompt_tokens": prompt, "tokens": len(times)}
        self.report |= {"seconds_to_first_token": first, "generated_per_second": rate}
        if self._is_shown:
            print(flush=True)
            parts = [
                f"read {read:,} tokens" + f" in {first or 0:.2f} s" * bool(times),
                f"wrote {len(times):,}",
            ]
            parts[1] += f" at {rate or 0:,.1f} tokens/s" * bool(rate)
            parts += ["stopped because the context is full"] * (
                prompt + len(times) > self._model.context_length
            )
            complain(f"acl: {', '.join(parts)}")


def _benchmark(model: "Model") -> dict[str, float]:
    """As llama-bench's pp512 and tg128: from an empty cache, the mean of a few runs after one to warm up."""
    random, rates = np.random.default_rng(0), {}
    long, many = min(_BENCHMARK_PROMPT, model.context_length), min(_BENCHMARK_TOKENS, model.context_length)
    for name, prompt, count in ((f"pp{long}", long, 1), (f"tg{many}", 1, many)):
        seconds = []
        for _ in range(1 + _BENCHMARK_RUNS):
            ids, started = random.integers(model.vocabulary_size, size=prompt), time.perf_counter()
            model.reset()
            list(model.generate(ids, count, stop=()))
            seconds.append(time.perf_counter() - started)
        rates[name] = max(prompt, count) / float(np.mean(seconds[1:]))
    return rates
