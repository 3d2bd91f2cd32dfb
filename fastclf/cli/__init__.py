"""The `fastclf` command: arguments in, library calls, one line for any error."""

import io
import os
import re
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence

from fastclf._core.display import printable
from fastclf.cli import commands
from fastclf.cli.arguments import parser
from fastclf.cli.process import prepare_process


def main(arguments: Sequence[str] | None = None) -> int:
    """Without `arguments`, the process is taken to be the command's own."""
    given = parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: _say("note", str(message))
        try:
            if arguments is None and hasattr(given, "file"):
                prepare_process()
            getattr(commands, given.command)(given)
            sys.stdout.flush()
        except BrokenPipeError:  # as after `| head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 141
        except KeyboardInterrupt:
            return 130
        except (ImportError, MemoryError, OSError, RuntimeError, TypeError, ValueError) as error:
            _say("error", _explained(error, given))
            return 1
    return 0


def _explained(error: Exception, given: Namespace) -> str:
    # Under a cap on memory, a thread's stack may be the first thing that is refused.
    if isinstance(error, MemoryError) or re.search("start new thread|launch worker", str(error)):
        reads_whole = given.command != "predict" and not getattr(given, "stream", False)
        return "out of memory." + " `train --stream` reads a file in batches." * reads_whole
    name = getattr(error, "filename", None)
    return f"{name}: {getattr(error, 'strerror', '')}" if name else str(error)


def _say(kind: str, message: str) -> None:
    """The library names an option in backticks, and here it is a flag."""
    message = re.sub(r"`([a-z_]+)`", lambda option: f"--{option[1].replace('_', '-')}", message)
    print(f"fastclf: {kind}: {printable(' '.join(message.splitlines()))}", file=sys.stderr)
