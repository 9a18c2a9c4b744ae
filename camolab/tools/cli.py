"""The ``camolab`` command: parse, call the Python function of the same name, and print."""

import os
import re
import signal
import sys
import warnings
from collections.abc import Sequence

import camolab
from camolab.errors import InputError
from camolab.tools.arguments import build_parser
from camolab.tools.summary import describe


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:  # Our own process: a scheduler's stop cleans up as Ctrl-C does.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        warnings.formatwarning = lambda message, *_, **__: f"camolab: {message}\n"
    try:
        typed = _join_negative_axes(sys.argv[1:] if arguments is None else arguments)
        given = vars(build_parser().parse_args(typed))
        del given["completion"]
        result = getattr(camolab, given.pop("function"))(**given)
    except InputError as error:
        print(f"camolab: {error}", file=sys.stderr)
        return 2
    except OSError as error:
        print(f"camolab: {error}. Check the path, its permissions and free space.", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("camolab: interrupted. A long command continues with --resume.", file=sys.stderr)
        return 130
    if os.environ.get("RANK", "0") != "0":  # Under torchrun, the first process speaks for all.
        return 0
    if isinstance(result, str):
        print(result)
        return 0
    report = result.folder / "report.html"
    print(
        f"{describe(result.metrics)}\nWrote {report if report.exists() else result.folder}".strip()
    )
    return 0


def _join_negative_axes(arguments: Sequence[str]) -> list[str]:
    """``--up -z`` becomes ``--up=-z``, which argparse would otherwise take for two flags."""
    joined: list[str] = []
    for argument in arguments:
        if joined and re.fullmatch(r"-[xyzXYZ]", argument):
            joined[-1] += f"={argument}"
        else:
            joined.append(argument)
    return joined
