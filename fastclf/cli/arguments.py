"""The command's grammar and help."""

import argparse
import ast
import os
import sys
from typing import Any, NoReturn

import fastclf
from fastclf._core.display import printable
from fastclf.io.options import FORMATS
from fastclf.model_selection.catalogue import MODELS
from fastclf.preprocessing.spellings import ORDERS

_WORDS = {"true": True, "yes": True, "false": False, "no": False, "none": None}
_EXAMPLE = """example:
  fastclf compare penguins.csv --target species --save best.fclf
  fastclf predict best.fclf new.csv --probabilities -o predictions.csv"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"fastclf: error: {printable(message)} (see {self.prog} --help)\n")


def parser() -> argparse.ArgumentParser:
    top = _Parser(
        prog="fastclf",
        description="Compare, train and apply classifiers on a table file.",
        epilog=_EXAMPLE,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    top.add_argument("--version", action="version", version=fastclf.__version__)
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, about: str, *operands: str, target: bool | None = None) -> Any:
        one = commands.add_parser(name, help=about, description=f"{about.capitalize()}.")
        if "model" in operands:
            one.add_argument("model", metavar="MODEL", help="a file from train or compare --save")
        if "file" in operands:
            one.add_argument("file", metavar="FILE", help="a table file, or - for standard input")
            _add_reading(
                one.add_argument_group("reading FILE (found from it unless given)").add_argument
            )
        add = one.add_argument
        if target is not None:
            about = "the column of labels: its name, or its position from 0 (-1 is the last)"
            add("--target", "-t", required=target, metavar="COLUMN", help=about)
        add("--json", action="store_true", help="print JSON")
        about = "show progress on standard error (default: if that is a terminal)"
        add(
            "--progress",
            action=argparse.BooleanOptionalAction,
            default=sys.stderr.isatty(),
            help=about,
        )
        return add

    add = command(
        "compare", "cross-validate each family of models and rank them", "file", target=True
    )
    add("--models", nargs="+", metavar="NAME", help=f"only these, of: {', '.join(MODELS)}")
    add("--scoring", default="accuracy", metavar="METRIC", help="such as f1, roc_auc or log_loss")
    add("--pos-label", metavar="LABEL", help="the class that f1 and the like are about")
    add("--cv", type=int, default=5, metavar="FOLDS", help="default: 5")
    add("--max-seconds", type=float, default=60, metavar="S", help="leave out slower models (60)")
    add("--report", type=_output, metavar="PAGE", help="write one HTML page with the plots")
    add("--save", type=_output, metavar="MODEL", help="keep the winner, fitted on all rows")
    _add_learning(add)

    add = command("train", "fit one model and save it", "file", target=True)
    add("--model", "-m", required=True, metavar="NAME", help=f"one of: {', '.join(MODELS)}")
    add("--output", "-o", type=_output, required=True, metavar="MODEL", help="the file to write")
    about = "a parameter of the model, such as max_depth=4; may be repeated"
    add(
        "--param",
        "-p",
        type=_setting,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help=about,
    )
    add("--stream", action="store_true", help="read FILE in batches (perceptron, sgd and mlp)")
    add("--epochs", type=int, metavar="N", help="passes with --stream (5; more if FILE is short)")
    _add_learning(add)

    add = command("predict", "write a prediction for each row as CSV", "model", "file")
    add("--output", "-o", type=_output, metavar="CSV", help="default: standard output")
    add("--probabilities", action="store_true", help="add a column for each class")
    add(
        "--id", action="append", default=[], metavar="COLUMN", help="copy this column to the output"
    )

    command("evaluate", "score a saved model on labelled rows", "model", "file", target=True)
    command("describe", "print statistics of each column, by class", "file", target=False)
    command("inspect", "print a saved model's parameters, classes and columns", "model")
    return top


def _add_learning(add: Any) -> None:
    about = "what each mistake costs, as '0,1;10,0': a row for each true class, in sorted order"
    add("--cost", type=_matrix, metavar="MATRIX", help=about)
    add("--seed", type=int, default=0, metavar="N", help="default: 0")


def _add_reading(add: Any) -> None:
    repeated: dict[str, Any] = {"action": "append", "metavar": "COLUMN"}
    add("--drop", help="leave this column out, such as an id; may be repeated", **repeated)
    add("--categorical", help="read this column as categories; may be repeated", **repeated)
    add("--format", choices=FORMATS)
    add("--encoding", metavar="NAME", help="such as cp1251 or shift_jis")
    add("--separator", type=lambda text: {"tab": "\t", r"\t": "\t"}.get(text, text), metavar="CHAR")
    add("--quote", metavar="CHAR", help="'' if quote marks are plain text")
    add("--skip-rows", type=int, metavar="N", help="lines above the table")
    add("--header", type=_literal, metavar="yes|no", help="whether the first row has the names")
    add("--names", type=lambda text: text.split(","), metavar="A,B,...", help="column names to use")
    about = "a text that marks a missing value, in place of ?, NA and the like; may be repeated"
    add("--missing", action="append", metavar="TEXT", help=about)
    add("--decimal", metavar=".|,", help="the decimal mark")
    add("--date-order", choices=ORDERS, help="for dates such as 03/04/2021")
    add("--sheet", metavar="NAME", help="of an xlsx file")
    add("--first-index", type=int, metavar="N", help="of a LIBSVM file (1)")


def _literal(text: str) -> Any:
    try:
        return _WORDS[text.lower()] if text.lower() in _WORDS else ast.literal_eval(text)
    except (SyntaxError, ValueError):
        return text


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    return name.strip().replace("-", "_"), _literal(value.strip())


def _matrix(text: str) -> Any:
    rows = _literal(text if text.lstrip().startswith("[") else f"[[{text.replace(';', '],[')}]]")
    if not isinstance(rows, list):
        raise argparse.ArgumentTypeError(f"{text!r} is not a matrix such as '0,1;10,0'")
    return rows


def _output(path: str) -> str:
    """Checked before the work, not after it."""
    if os.path.isdir(path) or not os.path.isdir(os.path.dirname(path) or "."):
        raise argparse.ArgumentTypeError(f"cannot write {path!r}: check its folder")
    return path
