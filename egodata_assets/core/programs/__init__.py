"""Programs: the learning spec as validated YAML."""

from egodata_assets.core.programs.library import Programs
from egodata_assets.core.programs.spec import MAIN_CAMERA, ExportProfile, Program

__all__ = ["MAIN_CAMERA", "ExportProfile", "Program", "Programs"]
