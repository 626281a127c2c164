"""Programs: validated YAML files that say what to collect, how to check it and how to export it."""

from egodata_assets.core.programs.export import MAIN_CAMERA, ExportProfile
from egodata_assets.core.programs.library import Programs
from egodata_assets.core.programs.spec import Program

__all__ = ["MAIN_CAMERA", "ExportProfile", "Program", "Programs"]
