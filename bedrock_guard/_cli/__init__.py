"""The `bedrock-guard` command."""

import argparse
import gc
import os
import sys
from collections.abc import Sequence
from contextlib import suppress

from .. import __version__
from . import commands, doctor
from .files import MAX_DEPTH, MAX_MEGABYTES, Unusable
from .output import note

_ONE_REQUEST = (
    "a Converse request, a list of its messages, or an Anthropic body, as JSON with blobs in "
    f"base64, of at most {MAX_MEGABYTES} MB and {MAX_DEPTH} levels; - reads standard input"
)
_MANY_REQUESTS = f"{_ONE_REQUEST}. Also JSON Lines or arrays of those, invocation logs, and folders"


def main(argv: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(argv)
    thresholds = gc.get_threshold()
    gc.set_threshold(200_000)  # a large file is millions of objects, and few of them garbage
    try:
        status: int = options.run(options)
        sys.stdout.flush()
        return status
    except Unusable as problem:
        message = str(problem)
    except MemoryError:
        message = "out of memory"  # said below, once what filled it has been let go
    except OSError as error:
        with suppress(OSError):  # the flush at exit must not fail again
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):  # as under `| head`
            return 1
        message = f"cannot write the output: {error.strerror}"
    finally:
        gc.set_threshold(*thresholds)
    note(message)
    return 2


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="bedrock-guard",
        description="Find and repair the faults that make Bedrock reject a conversation.",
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
        if name == "check":
            command.add_argument("files", metavar="FILE", nargs="+", help=_MANY_REQUESTS)
            command.add_argument("--json", action="store_true", help="print JSON, for scripts")
        if name == "fix":
            command.add_argument("file", metavar="FILE", help=_ONE_REQUEST)
        if name in ("check", "fix"):
            command.add_argument("--error", metavar="TEXT", help="a rejection to answer as well")
    return parser
