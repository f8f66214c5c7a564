"""Imports sympy before the embedded sandbox's snapshot is taken. From source, that takes each sandbox seconds."""

import contextlib
import gc
import importlib
import sys

# With those that sympy imports only in the middle of a first solve(), simplify() or integrate().
MODULES = (
    "mpmath",
    "sympy",
    "sympy.assumptions.wrapper",
    "sympy.integrals.heurisch",
    "sympy.integrals.manualintegrate",
    "sympy.integrals.risch",
    "sympy.physics.matrices",
    "sympy.physics.units",
    "sympy.sets.setexpr",
    "sympy.tensor.tensor",
)


def import_modules() -> None:
    for name in MODULES:
        # One may be missing or broken, and the cell that imports it is told why.
        with contextlib.suppress(Exception):
            importlib.import_module(name)
    # Without the freeze, every full garbage collection in a cell would scan these modules.
    gc.collect()
    gc.freeze()


def reseed() -> None:
    """sympy has generators of its own, which every sandbox would start alike."""
    if (generators := sys.modules.get("sympy.core.random")) is not None:
        generators.seed()
