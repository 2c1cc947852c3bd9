"""The commands. Each imports what it needs when it runs, so that `--help` is quick."""

import sys

import typer

from service.cli import backups, demo, ingest, keys, outbound, remote, serving
from service.errors import Refusal

app = typer.Typer(
    name="loadlens",
    help="Meter and appliance readings in, consumer profiles out.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(serving.serve)
app.command()(serving.worker)
app.command()(demo.demo)
app.add_typer(keys.app, name="keys")
app.add_typer(outbound.app, name="outbound")
app.command()(ingest.ingest)
app.command()(remote.train)
app.command()(remote.export)
app.command()(backups.backup)
app.command()(backups.restore)


def main() -> None:
    try:
        app()
    except Refusal as refusal:
        sys.exit(f"Error: {refusal.detail}")
