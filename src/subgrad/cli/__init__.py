"""The `subgrad` command. Each subcommand imports the library only when it runs."""

from subgrad.cli.app import main

__all__ = ["main"]
