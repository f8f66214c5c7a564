"""Turns open matplotlib figures into files, where a notebook would draw them."""

import itertools
import os
import sys

from .folder import FOLDER

numbers = itertools.count(1)


def show(*_args: object, **_options: object) -> None:
    pyplot = sys.modules.get("matplotlib.pyplot")
    if not hasattr(pyplot, "get_fignums"):  # It was never imported, or its import was cut short.
        return
    figures = [pyplot.figure(number) for number in pyplot.get_fignums()]
    # Closed first, so that one which cannot be drawn does not fail every later cell.
    pyplot.close("all")
    for figure in figures:
        if any(child is not figure.patch for child in figure.get_children()):
            paths = (f"{FOLDER}/figure-{number}.png" for number in numbers)
            path = next(path for path in paths if not os.path.lexists(path))
            figure.savefig(path, format="png", bbox_inches="tight")
            print(f"[Figure saved as {path}]")
