"""What `--help` prints: the commands by job, and each command's examples. It imports nothing heavy."""

import argparse
import shutil
import sys
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

from egodata_assets.cli.examples import examples_of
from egodata_assets.core.errors import nearest

GROUPS = {
    "Start": ("demo", "check", "inspect", "ui"),
    "Bring recordings in": ("ingest", "merge", "record", "amend", "run"),
    "See what you have": ("status", "show", "view", "search", "query", "report"),
    "Clean up": ("score", "trim", "drop", "restore", "tasks", "duplicates"),
    "Label and review": ("labels", "annotate", "review", "take-back", "handoff", "guideline"),
    "Protect people": ("privacy", "rights", "detach", "erase"),
    "Release, and learn from training": ("release", "trace", "feedback"),
    "Set up and maintain": ("init", "models", "completion", "serve", "fsck", "gc"),
}
_SIMILAR = 0.6


class Parser(argparse.ArgumentParser):
    """A parser whose help has examples, and which names the command that a mistyped one is nearest to."""

    @property
    def command(self) -> str:
        """Return the words after `egodata`, such as `release build`."""
        return self.prog.removeprefix("egodata").strip()

    @property
    def subcommands(self) -> dict[str, "Parser"]:
        """Return the parsers of the words that may come next."""
        return {name: parser for action in self._choosers() for name, parser in action.choices.items()}

    @property
    def examples(self) -> Sequence[str]:
        """Return a command's examples. One with subcommands has the first example of each."""
        inner = [example for parser in self.subcommands.values() for example in parser.examples[:1]]
        return inner or examples_of(self.command)

    def format_help(self) -> str:
        """Return the overview for `egodata` itself, and for a command its options and examples."""
        if not self.command:
            return "\n".join(self._overview()) + "\n"
        examples = "".join(f"  {example}\n" for example in self.examples)
        return super().format_help() + f"\nexample{'s' * (len(self.examples) > 1)}:\n{examples}" * bool(examples)

    def parse_args(self, args: Any = None, namespace: Any = None) -> Any:
        """Parse as usual, but show the help where a command is missing, and a hint where it is unknown."""
        parser, words = self, sys.argv[1:] if args is None else list(args)
        for word in (*words, None):
            if not parser.subcommands or (word and word.startswith("-")):
                break
            if word is None:
                self.exit(2, parser.format_help())
            parser = parser.subcommands.get(word) or parser._refuse_unknown(word)
        return super().parse_args(words, namespace)

    def _refuse_unknown(self, word: str) -> NoReturn:
        known = self.subcommands
        meant = {inner: f"{name} {inner}" for name, parser in known.items() for inner in parser.subcommands}
        meant |= {name: name for name in known}
        close = nearest(word, meant, _SIMILAR)
        hint = f"Did you mean `{self.prog} {meant[close]}`? " if close else ""
        self.exit(2, f"error: {self.prog} has no command {word!r}. {hint}`{self.prog} --help` lists them.\n")

    def _choosers(self) -> Iterator[Any]:
        return (action for action in self._actions if isinstance(action, argparse._SubParsersAction))

    def _overview(self) -> Iterator[str]:
        width = max(shutil.get_terminal_size().columns, 60)
        summaries = {choice.dest: choice.help for action in self._choosers() for choice in action._choices_actions}
        yield "usage: egodata COMMAND [--help]\n"
        yield textwrap.fill(self.description or "", width)
        for job, names in GROUPS.items():
            yield f"\n{job}"
            for name in names:
                yield textwrap.fill(summaries[name], width, initial_indent=f"  {name:<12}", subsequent_indent=" " * 14)
        yield "\n" + textwrap.fill(self.epilog or "", width)
