"""neardup-db serve"""

import os
import warnings
from contextlib import suppress
from typing import Any

import click

from neardup_db.cli.options import index_argument, settings_options, timeout_option, verb
from neardup_db.cli.output.messages import say
from neardup_db.cli.signals import Stopped
from neardup_db.errors import RecallWarning


@verb(
    "serve",
    "neardup-db serve seen.ndb --port 8377",
    "NEARDUP_DB_TOKEN=... neardup-db serve seen.ndb --host 0.0.0.0",
)
@index_argument
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8377,
    metavar="N",
    help="The port, or 0 for any free one. Default: 8377.",
)
@click.option(
    "--host",
    default="127.0.0.1",
    metavar="ADDRESS",
    help="Where to listen. Any but loopback needs NEARDUP_DB_TOKEN. Default: 127.0.0.1.",
)
@click.option(
    "--max-request",
    type=click.IntRange(1, 1024),
    default=32,
    metavar="MIB",
    help="The largest request. Default: 32.",
)
@click.option("--readonly", is_flag=True, help="Refuse every write.")
@timeout_option
@settings_options
def command(
    path: str,
    port: int,
    host: str,
    max_request: int,
    readonly: bool,
    timeout: float | None,
    settings: dict[str, Any],
) -> None:
    """Answer verdicts, adds, queries and deletes as JSON over HTTP.

    The index is created if missing. If NEARDUP_DB_TOKEN is set, requests must have it as a bearer
    token. On SIGTERM or Ctrl-C, the writes that were received are finished.
    """
    from neardup_db.service.server.running import serve

    with suppress(Stopped), warnings.catch_warnings(action="ignore", category=RecallWarning):
        serve(
            path,
            host=host,
            port=port,
            token=os.environ.get("NEARDUP_DB_TOKEN"),
            max_request_bytes=max_request << 20,
            on_ready=lambda url: say(f"Serving {path} at {url}"),
            readonly=readonly,
            timeout=timeout,
            **settings,
        )
    say("Stopped.")
