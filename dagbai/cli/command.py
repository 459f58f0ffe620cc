"""A click command that rejects a repeated single-valued option."""

import click

from dagbai.exceptions import quote_names


class StrictCommand(click.Command):
    """A command that rejects a repeated option, of which click would keep the last value."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        single_valued = {
            option.name: option
            for option in self.params
            if isinstance(option, click.Option) and not (option.multiple or option.is_flag)
        }
        params = [
            click.Option([*param.opts, str(param.name)], multiple=True, nargs=param.nargs)
            if param.name in single_valued
            else param
            for param in self.params
        ]
        values, _, _ = click.Command(self.name, params=params).make_parser(ctx).parse_args([*args])
        for name, option in single_valued.items():
            occurrences = values.get(str(name))
            if isinstance(occurrences, list) and len(occurrences) > 1:
                message = (
                    f"{option.opts[0]} takes one value; got {quote_names(occurrences)}. Keep one."
                )
                raise click.UsageError(message, ctx)
        return super().parse_args(ctx, args)
