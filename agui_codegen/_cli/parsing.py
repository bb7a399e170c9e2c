"""Click's commands, with plain help, and usage errors in the style of all others."""

import difflib
import inspect

import click

from .._problems import CodegenError, failure, quote, suggest


class Command(click.Command):
    """Its docstring is its help, and its `epilog` has an example on each line."""

    allow_extra_args = True  # So that we can name them ourselves.

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        flags = [flag for option in _options(ctx) for flag in option.opts]
        try:
            rest = super().parse_args(ctx, args)
        except click.UsageError as error:
            raise _usage_failure(error, flags, ctx) from None
        for option in _options(ctx):
            # Click takes the next flag for the value in `--out $UNSET --check`.
            if str(ctx.params.get(option.name or "")) in flags:
                raise failure(option.opts[-1], "it needs a value", _see_help(ctx))
        if rest and not isinstance(self, click.Group):
            message = f"unexpected argument {quote(rest[0])}"
            raise failure(self.name, message, _see_help(ctx))
        return rest

    def format_help(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        formatter.write_text(inspect.cleandoc(self.help or ""))
        formatter.write_paragraph()
        self.format_usage(ctx, formatter)
        for title, rows in self._sections(ctx).items():
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)
        with formatter.section("Examples"):
            for example in (self.epilog or "").strip().splitlines():
                formatter.write(f"  {example}\n")

    def _sections(self, ctx: click.Context) -> dict[str, list[tuple[str, str]]]:
        arguments = (each for each in self.params if isinstance(each, click.Argument))
        return {
            "Arguments": [(_name(each), each.help or "") for each in arguments],
            "Options": list(map(_option_row, _options(ctx))),
        }


class Group(Command, click.Group):
    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in self.commands:
            otherwise = f"choose from {', '.join(self.commands)}"
            remedy = suggest(args[0], self.commands, otherwise)
            raise failure(args[0], "no such command", remedy)
        return super().resolve_command(ctx, args)

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return ["[OPTIONS]", "COMMAND"]

    def _sections(self, ctx: click.Context) -> dict[str, list[tuple[str, str]]]:
        summaries = [
            (name, command.get_short_help_str(limit=100))
            for name, command in self.commands.items()
        ]
        return {"Commands": summaries, **super()._sections(ctx)}


def _options(ctx: click.Context) -> list[click.Option]:
    parameters = ctx.command.get_params(ctx)
    return [each for each in parameters if isinstance(each, click.Option)]


def _name(argument: click.Parameter) -> str:
    return argument.human_readable_name.strip("[.]")


def _option_row(option: click.Option) -> tuple[str, str]:
    flags = ", ".join(sorted(option.opts, key=len))
    margin = "    " if flags.startswith("--") else ""
    return f"{margin}{flags} {option.metavar or ''}".rstrip(), option.help or ""


def _usage_failure(
    error: click.UsageError, flags: list[str], ctx: click.Context
) -> CodegenError:
    remedy = _see_help(ctx)
    match error:
        case click.NoSuchOption(option_name=flag):
            # Without the dashes, which would make any two flags alike.
            names = {known.lstrip("-"): known for known in flags}
            close = difflib.get_close_matches(flag.lstrip("-"), names, n=1)
            remedy = f"did you mean {quote(names[close[0]])}?" if close else remedy
            return failure(flag, "no such option", remedy)
        case click.MissingParameter(param=click.Parameter() as argument):
            return failure(ctx.info_name, f"{_name(argument)} is missing", remedy)
        case click.BadOptionUsage(option_name=flag):
            takes = [o.metavar for o in _options(ctx) if flag in o.opts and o.metavar]
            message = "it needs a value" if takes else "it takes no value"
            return failure(flag, message, remedy)
    return failure(ctx.info_name, error.format_message().rstrip("."), remedy)


def _see_help(ctx: click.Context) -> str:
    return f"see `{ctx.command_path} --help`"
