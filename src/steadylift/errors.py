"""The errors that reach a user as a message, with no traceback."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from difflib import get_close_matches
from string.templatelib import Template, convert

type Message = str | Template


@dataclass(frozen=True)
class Parameter:
    """A parameter that an error message names. Each interface spells it in its own way.

    In a template string, `{Parameter("strata", "wave")}` is `strata='wave'` in Python and
    `--strata 'wave'` on the command line. With the format `:name`, Python's spelling has no `=`.
    """

    name: str
    value: object = None
    is_name_only: bool = False

    def format_as_keyword(self) -> str:
        if self.is_name_only:
            return self.name
        return f"{self.name}=" if self.value is None else f"{self.name}={self.value!r}"

    def format_as_option(self) -> str:
        option = "--" + self.name.replace("_", "-")
        # An option that is true is a flag, and takes no value.
        return option if self.value is None or self.value is True else f"{option} {self.value!r}"


class InputError(ValueError):
    """Invalid input. The message names the cause and, where there is one, the remedy.

    Parameters
    ----------
    message : str or Template
        A template string may interpolate a `Parameter`, another template, or another `InputError`.

    Examples
    --------
    >>> import steadylift
    >>> steadylift.Settings(cost=-1)
    Traceback (most recent call last):
    steadylift.errors.InputError: cost must be a number from 0 to 1,000,000,000, not -1.
    """

    def __init__(self, message: Message) -> None:
        self.parts = list(_split_message(message))
        super().__init__(self.format_message(Parameter.format_as_keyword))

    def format_message(self, format_parameter: Callable[[Parameter], str]) -> str:
        """Return the message, with each parameter spelled by `format_parameter`."""
        return "".join(
            part if isinstance(part, str) else format_parameter(part) for part in self.parts
        )


class NoOverlapError(InputError):
    """The overlap assumption fails: some customers have no counterpart in the other arm."""


class BuildError(RuntimeError):
    """A page of the book could not be executed or rendered. The message names it."""


def make_unknown_name_error(kind: str, name: str, known_names: Iterable[str]) -> InputError:
    """Return the error for an unknown `name`, which suggests the nearest known one."""
    by_lower_case = {known.lower(): known for known in known_names}
    nearest = get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0)[0]
    return InputError(f"Unknown {kind} {name!r}. Did you mean {by_lower_case[nearest]!r}?")


def _split_message(message: Message) -> Iterator[str | Parameter]:
    for item in [message] if isinstance(message, str) else message:
        if isinstance(item, str):
            yield item
        elif isinstance(item.value, Parameter):
            yield replace(item.value, is_name_only=item.format_spec == "name")
        elif isinstance(item.value, Template):
            yield from _split_message(item.value)
        elif isinstance(item.value, InputError):
            yield from item.value.parts
        else:
            yield format(convert(item.value, item.conversion), item.format_spec)
