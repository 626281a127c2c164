"""The options of the command `search`."""

from typing import Any

from egodata_assets.cli.options import add_command, positive


def add_search(commands: Any) -> None:
    """Add the command `search`."""
    search = add_command(commands, "search", "search:search", "find moments by a text, or those like an episode")
    search.add_argument("text", nargs="*", metavar="TEXT", help="what the picture, the task or a label shows")
    search.add_argument("--like", metavar="EPISODE", help="an episode or a capture, by its id or a short name")
    search.add_argument("--top", type=positive, default=10, metavar="N", help="moments to give (default: %(default)s)")
    summary = "the most moments of one capture while others have any (default: a quarter of --top)"
    search.add_argument("--per-capture", type=positive, metavar="N", help=summary)
    summary = "search only the episodes with this value"
    search.add_argument("--where", action="append", default=[], metavar="KEY=VALUE", help=summary)
    search.add_argument("--no-embed", action="store_true", help="search only the captures that are embedded already")
    search.add_argument("--save", metavar="NAME", help="keep what was found, for --where search=NAME")
    search.add_argument("--replace", action="store_true", help="let --save take a name that is in use")
    search.add_argument("--by", metavar="NAME", help="who saves it (default: your login)")
    search.add_argument("--list", action="store_true", help="list the saved searches instead")
