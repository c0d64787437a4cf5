"""Turns groups of settings into a command's flags."""

import inspect
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import typer
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from tidegate import logs
from tidegate.settings import LogSettings, Settings

app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode="markdown"
)

Command = Callable[..., None]

_CONFIG = Annotated[Path | None, typer.Option(envvar="TIDEGATE_CONFIG", help="A TOML file of settings.")]


def _show_version(asked: bool) -> None:
    if asked:
        print(version("tidegate"))
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    """Streaming hate-speech moderation. Each setting is also a TIDEGATE_ variable and a key of a TOML file."""


def command(
    *groups: type[BaseModel], name: str | None = None, service: bool = False, parent: typer.Typer = app
) -> Callable[[Command], None]:
    """The function takes `settings` first. The rest of its parameters are its own, as Typer reads them."""
    groups += (LogSettings,)
    flags = {key: _flag(key, group) for group in groups for key in group.model_fields}

    def register(function: Command) -> None:
        def run(config: Path | None, **given: Any) -> None:
            logs.configure(service=service)
            settings = Settings.load(config, **{key: given.pop(key) for key in flags})
            logs.configure(settings.log_level, service=service)
            function(settings, **given)

        own = list(inspect.signature(function).parameters.values())[1:]
        run.__signature__ = inspect.Signature([*own, _keyword("config", _CONFIG), *flags.values()])  # type: ignore[attr-defined]
        run.__annotations__ = {}
        parent.command(name or function.__name__, help=function.__doc__)(run)

    return register


def _flag(key: str, group: type[BaseModel]) -> inspect.Parameter:
    """Values pass as text, so that pydantic checks a flag just as it checks a variable."""
    field = group.model_fields[key]
    kinds = (field.annotation, *get_args(field.annotation))
    option = typer.Option(
        help=describe_setting(field),
        metavar="" if bool in kinds else "VALUE",
        show_default=False,
        rich_help_panel=group.__name__.removesuffix("Settings"),
    )
    return _keyword(key, Annotated[bool | None, option] if bool in kinds else Annotated[str | None, option])


def choices(field: FieldInfo) -> tuple[str, ...]:
    kinds = (field.annotation, *get_args(field.annotation))
    return next((get_args(kind) for kind in kinds if get_origin(kind) is Literal), ())


def describe_setting(field: FieldInfo) -> str:
    default = {True: "on", False: "off"}[field.default] if isinstance(field.default, bool) else f"`{field.default}`"
    options = f" One of {', '.join(f'`{choice}`' for choice in choices(field))}." if choices(field) else ""
    return f"{field.description}{options}" + ("" if field.default is None else f" Default: {default}.")


def _keyword(name: str, annotation: Any) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
