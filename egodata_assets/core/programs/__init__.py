"""Programs: validated YAML files that say what to collect, how to check it and how to export it.

Their models are loaded on first use, since a command that only reads the lake seldom needs them.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from egodata_assets.core.programs.library import Programs

__all__ = ["MAIN_CAMERA", "ExportProfile", "Program", "Programs"]

if TYPE_CHECKING:
    from egodata_assets.core.programs.export import MAIN_CAMERA, ExportProfile
    from egodata_assets.core.programs.spec import Program
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(name)
        return getattr(import_module(f"{__name__}.{'spec' if name == 'Program' else 'export'}"), name)
