"""The `fastclf` command: arguments in, library calls, one line for any error."""

import io
import os
import re
import sys
import warnings
from collections.abc import Sequence

from fastclf._core.display import printable
from fastclf.cli import commands
from fastclf.cli.arguments import parser


def main(arguments: Sequence[str] | None = None) -> int:
    given = parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: _say("note", str(message))
        try:
            getattr(commands, given.command)(given)
            sys.stdout.flush()
        except BrokenPipeError:  # as after `| head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 141
        except KeyboardInterrupt:
            return 130
        except MemoryError:
            _say("error", "out of memory. `train --stream` reads a file in batches.")
            return 1
        except (ImportError, OSError, TypeError, ValueError) as error:
            name = getattr(error, "filename", None)
            _say("error", f"{name}: {getattr(error, 'strerror', '')}" if name else str(error))
            return 1
    return 0


def _say(kind: str, message: str) -> None:
    """The library names an option in backticks, and here it is a flag."""
    message = re.sub(r"`([a-z_]+)`", lambda option: f"--{option[1].replace('_', '-')}", message)
    print(f"fastclf: {kind}: {printable(' '.join(message.splitlines()))}", file=sys.stderr)
