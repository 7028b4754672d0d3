"""Build options."""

from collections.abc import Iterable, Iterator, Set

from acl.core import ArgumentTypeError, InvalidArgumentError, instance


class BuildOptions(Set[str]):
    """A set of compiler options. It prints them sorted, so the order of adding never matters."""

    def __init__(self, options: str | Iterable[str] = ()) -> None:
        self._options: set[str] = set()
        self.add_options(options)

    def __contains__(self, option: object) -> bool:
        return option in self._options

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self._options))

    def __len__(self) -> int:
        return len(self._options)

    def __str__(self) -> str:
        return " ".join(self)

    def __repr__(self) -> str:
        return f"BuildOptions({list(self)})"

    def add_option(self, option: str) -> None:
        if "\0" in instance("a build option", option, str):
            raise InvalidArgumentError(f"the build option {option!r} has a null character")
        if option.strip():
            self._options.add(option.strip())

    def add_options(self, options: str | Iterable[str]) -> None:
        if not isinstance(options, Iterable):
            raise ArgumentTypeError(f"build options must be a string or several, not {options!r}")
        for option in [options] if isinstance(options, str) else options:
            self.add_option(option)

    def add_option_if(self, condition: bool, option: str) -> None:
        if condition:
            self.add_option(option)

    def add_options_if(self, condition: bool, options: str | Iterable[str]) -> None:
        if condition:
            self.add_options(options)

    def add_option_if_else(self, condition: bool, if_true: str, if_false: str) -> None:
        self.add_option(if_true if condition else if_false)
