"""Cases are data, one file to a subject. Each file's CASES are found here by themselves."""

import pkgutil
from importlib import import_module

CASES = [
    case
    for module in pkgutil.iter_modules(__path__)
    for case in getattr(import_module(f"{__name__}.{module.name}"), "CASES", ())
]
