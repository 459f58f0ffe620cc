"""Formatting of numbers and node names."""

import math
from collections.abc import Iterable
from decimal import Decimal


def format_names(nodes: Iterable[str]) -> str:
    return ", ".join(sorted(nodes))


def format_money(amount: float) -> str:
    return f"{amount:.3g}" if amount < 1 else f"{amount:,.2f}".removesuffix(".00")


def format_rounded(amount: float, digits: int = 2) -> str:
    """Format an uncertain `amount` to `digits` significant digits."""
    return format_money(float(f"{amount:.{digits}g}"))


def format_number(value: float | None) -> str:
    """Format `value` to about three significant digits, or None as "-"."""
    if value is None:
        return "-"
    return f"{value:,.0f}" if 99.95 <= abs(value) < 1e9 else f"{value:#.3g}"


def format_percent(fraction: float) -> str:
    """Format an upper bound as a percentage, rounding up so that it remains a bound."""
    return f"{math.ceil(1000 * min(fraction, 1e9) - 1e-9) / 10:,g}%"


def format_share(fraction: float) -> str:
    """Format `fraction` as a percentage with two significant digits."""
    return f"{Decimal(f'{100 * fraction:.2g}'):f}%"


def format_to_precision(se: float, *values: float) -> list[str]:
    """Format `values` with the decimals that give `se` three significant digits."""
    decimals = max(2 - math.floor(math.log10(se or 1)), 0)
    return [f"{value:,.{decimals}f}" for value in values]


def format_count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def format_p_value(p: float) -> str:
    return "< 1e-10" if p < 1e-10 else f"= {p:.1g}"


def format_conditioning_set(nodes: Iterable[str]) -> str:
    names = format_names(nodes)
    return f" given {names}" if names else ""
