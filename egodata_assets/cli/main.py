"""Runs one command, and turns what goes wrong into a message and an exit status."""

import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from egodata_assets.cli.arguments import build_parser
from egodata_assets.core.errors import UsageError
from egodata_assets.core.machine import writing_to
from egodata_assets.core.runtime import collect_garbage_less_often, without_collecting_garbage

_OUTPUTS = ("out", "csv", "folder")  # the arguments that say where a command writes, besides the lake
_READING = ("ingest:ingest", "ingest:run")  # the commands whose work is to read files


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv`, or in the process's arguments, and return its exit status."""
    collect_garbage_less_often()
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # looking for them opens every installed package
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # our matrices are small, and idle threads spin
    parser = build_parser(*(sys.argv[1:] if argv is None else argv)[:1])
    if "_ARGCOMPLETE" in os.environ:  # the shell asks for completions
        import_module("egodata_assets.cli.completion").complete(parser)
    arguments = parser.parse_args(argv)
    from egodata_assets.cli.output import open_output

    module, function = arguments.runs.split(":")
    with open_output(as_json=arguments.json) as out:
        try:
            with without_collecting_garbage():
                if argv is None and arguments.runs in _READING:
                    _fork_reader()
                command = getattr(import_module(f"egodata_assets.cli.{module}"), function)
            if argv is None:  # the process is ours, so no later collection, nor its exit, need walk the modules
                gc.freeze()
            with writing_to(*(str(path) for name in _OUTPUTS if (path := getattr(arguments, name, None)))):
                status: int = command(arguments, out)
        except KeyboardInterrupt:
            out.warn("Stopped. Nothing is lost: run the command again to finish.")
            return 130
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 1
        except Exception as error:
            if os.environ.get("EGODATA_DEBUG"):
                raise
            out.error(error)
            return 2 if isinstance(error, UsageError) else 1
    return status


def _fork_reader() -> None:
    """Import what the reader's process needs once for both, and start it before Dagster makes this one large."""
    import_module("egodata_assets.capture.analysis.decoding")
    import_module("egodata_assets.analyzers.registry")
    import_module("egodata_assets.sources.readers.isolation").fork_reader()


if __name__ == "__main__":
    sys.exit(main())
