"""Serves the web app. As a program, it is the process that `egodata ui` starts."""

import os
import socket
import sys
import threading
from contextlib import suppress

from egodata_assets.cli.editor import editor
from egodata_assets.core.lake import open_lake
from egodata_assets.core.runtime import collect_garbage_less_often
from egodata_assets.web.api.browse import prepare
from egodata_assets.web.server import server_for
from egodata_assets.web.site import Options, Site


def serve_app(listening: socket.socket, options: Options) -> None:
    """Serve the app on a socket until the process is stopped."""
    with open_lake() as lake, suppress(KeyboardInterrupt):
        site = Site(lake, editor, options)
        threading.Thread(target=prepare, args=(site,), daemon=True).start()
        server_for(site).run([listening])


def _end_with_the_parent() -> None:
    os.read(0, 1)
    os._exit(0)


if __name__ == "__main__":
    collect_garbage_less_often()
    threading.Thread(target=_end_with_the_parent, daemon=True).start()
    serve_app(socket.socket(fileno=int(sys.argv[1])), Options("/report", dagster_url=sys.argv[2]))
