"""What is generated from a command's options: its signature, its arguments and its command line."""

import argparse
import inspect
import shlex
import textwrap
from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from steadylift.campaign.options import FileOptions, PlanOptions
from steadylift.errors import InputError, Parameter


def document_options[Command: Callable[..., Any]](
    model: type[FileOptions],
) -> Callable[[Command], Command]:
    """Replace a function's `**options` by the fields of `model`, in its signature and docstring."""

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        *parameters, _ = signature.parameters.values()
        entries = []
        for name in model.list_options():
            field = model.model_fields[name]
            parameter = inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY)
            type_name = model.get_option_type(name).description
            if not field.is_required():
                parameter = parameter.replace(default=field.default)
                is_empty = field.default in (None, (), {})
                type_name += ", optional" if is_empty else f", default={field.default}"
            parameters.append(parameter)
            entries.append(
                f"{name} : {type_name}\n{textwrap.indent(str(field.description), '    ')}"
            )
        vars(command)["__signature__"] = signature.replace(parameters=parameters)
        command.__doc__ = (command.__doc__ or "").replace("**options", "\n".join(entries))
        return command

    return decorate


def add_arguments(parser: argparse.ArgumentParser, model: type[FileOptions]) -> None:
    """Add an argument for each option. One that is not given stays out of the namespace."""
    for name in model.list_options():
        field = model.model_fields[name]
        option_type = model.get_option_type(name)
        help_text = str(field.description).replace("%", "%%")
        settings: dict[str, Any] = {"default": argparse.SUPPRESS, "required": field.is_required()}
        match option_type.form:
            case "flag":
                settings["action"] = "store_true"
            case "single":
                settings["metavar"] = option_type.metavar
                if field.default and not field.is_required():
                    help_text += f" The default is {field.default:g}."
            case "pairs":
                metavars = tuple(option_type.metavar.split())
                settings |= {"action": "append", "nargs": 2, "metavar": metavars}
                help_text += " Repeatable."
            case "repeated":
                settings |= {"action": "append", "metavar": option_type.metavar}
                help_text += " Repeatable."
            case "labelled":
                settings |= {"action": "append", "metavar": f"[LABEL=]{option_type.metavar}"}
        parser.add_argument(Parameter(name).format_as_option(), help=help_text, **settings)


def get_options(arguments: argparse.Namespace, model: type[FileOptions]) -> dict[str, Any]:
    """Return the options that were given on the command line, as Python would pass them."""
    options = {name: value for name, value in vars(arguments).items() if name in model.model_fields}
    for name in options:
        if model.get_option_type(name).form == "labelled":
            options[name] = _parse_labelled_values(name, options[name])
    return options


def _parse_labelled_values(name: str, items: list[str]) -> str | dict[str, str]:
    """Parse one value, or LABEL=VALUE repeated. Among groups, a bare value is for the rest."""
    if len(items) == 1 and "=" not in items[0]:
        return items[0]
    values = {}
    for item in items:
        label, _, value = item.rpartition("=")
        values[label] = value
    kind = "group" if "group" in name else "offer"
    if len(values) < len(items) or ("" in values and kind == "offer"):
        raise InputError(
            t"Give {Parameter(name):name} once as a number, or once for each {kind} as "
            t"{kind.upper()}=AMOUNT, not {items}."
        )
    return values


def format_plan_command(pilot: object, options: PlanOptions) -> str:
    """Return the command that makes the same plan. Files are named without their directories."""
    arguments = ["steadylift", "plan", _get_file_name(pilot, "pilot")]
    for name in options.list_options():
        value = getattr(options, name)
        option_type = options.get_option_type(name)
        option = Parameter(name).format_as_option()
        if value is None or name == "workers":  # The workers change no result.
            continue
        if option_type.form == "pairs":
            for number, (results, customers) in enumerate(value, start=1):
                results_name = _get_file_name(results, f"results{number}")
                arguments += [option, results_name, _get_file_name(customers, f"customers{number}")]
        elif option_type.is_table:
            arguments += [option, _get_file_name(value, name)]
        elif value == PlanOptions.model_fields[name].default:
            continue
        elif option_type.form == "flag":
            arguments.append(option)
        else:
            for text in _format_values(value):
                arguments += [option, text]
    return shlex.join([*arguments, "--out", "plan"])


def _format_values(value: object) -> list[str]:
    if isinstance(value, Mapping):
        texts = {label: _format_values(item)[0] for label, item in value.items()}
        return [text if label == "" else f"{label}={text}" for label, text in texts.items()]
    if isinstance(value, tuple):
        return list(value)
    return [f"{value:.15g}" if isinstance(value, float) else str(value)]


def _get_file_name(source: object, default_stem: str) -> str:
    return Path(source).name if isinstance(source, str | PathLike) else f"{default_stem}.csv"
