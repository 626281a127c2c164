"""Programs: validated YAML files that say what to collect, how to check it and how to export it."""

from egodata_assets.core.programs.library import Programs
from egodata_assets.core.programs.spec import MAIN_CAMERA, ExportProfile, Program

__all__ = ["MAIN_CAMERA", "ExportProfile", "Program", "Programs"]
