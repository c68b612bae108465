"""The `bedrock-guard` command."""

import argparse
import gc
import os
import sys
from collections.abc import Sequence

from .. import __version__
from . import commands, doctor
from .files import MAX_DEPTH, MAX_MEGABYTES, Unusable


def main(argv: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(argv)
    gc.disable()  # a large file is millions of objects, and none of them garbage
    try:
        status: int = options.run(options)
        sys.stdout.flush()
    except Unusable as problem:
        print(f"bedrock-guard: {options.file}: {problem}", file=sys.stderr)
        return 2
    except BrokenPipeError:  # as under `| head`; the last flush must not fail again
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    finally:
        gc.enable()
    return status


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="bedrock-guard",
        description="Find and repair the faults that make Bedrock reject a Converse history.",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    subcommands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, run, summary in (
        ("check", commands.check, "list each fault; exit 0 if clean, 1 if not, 2 on bad input"),
        ("fix", commands.fix, "print the repaired JSON; FILE is never written to"),
        ("rules", commands.rules, "list the rules, and when each runs"),
        ("doctor", doctor.run, "try whether BEDROCK_GUARD takes effect in this interpreter"),
    ):
        command = subcommands.add_parser(name, help=summary, description=summary)
        command.set_defaults(run=run)
        if name in ("check", "fix"):
            command.add_argument(
                "file",
                metavar="FILE",
                help="a Converse request or a list of its messages, as JSON with blobs in base64, "
                f"of at most {MAX_MEGABYTES} MB and {MAX_DEPTH} levels; - reads standard input",
            )
            command.add_argument("--error", metavar="TEXT", help="a rejection to answer as well")
        if name == "check":
            command.add_argument("--json", action="store_true", help="print JSON, for scripts")
    return parser
