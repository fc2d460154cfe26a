"""`lsmkv filter`: filters with no store."""

import click


@click.group("filter")
def filter_commands() -> None:
    """Build, check and size filters, with no store."""
