"""Meltwatch: a laser-weld penetration monitor and groove-depth planner.

Each public name is imported on first use, so that `import meltwatch` loads no dependency.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING

# Both libraries read these once, as they load. A station sends nothing out.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

_NAMES_BY_MODULE = {
    "camera.frame": ("Frame",),
    "camera.recordings.reader": ("DamagedFrameError",),
    "camera.recordings.recording": ("Recording",),
    "core.errors": ("InputError", "MeltwatchError", "UnsupportedFormatError"),
    "core.faults": ("FaultCode",),
    "core.states": ("FramePrediction",),
    "evaluation.analysis": ("Analysis",),
    "evaluation.classified_frames": ("ClassifiedFrame",),
    "evaluation.dataset_evaluation": ("Evaluation",),
    "inspection.program": ("Program",),
    "inspection.results": ("Defect", "WeldResult"),
    "models.depth.model": ("DepthModel",),
    "models.penetration.bundle": ("ModelBundle", "load_model"),
    "python_api.depth": ("DepthResult", "SolveResult", "predict", "solve"),
    "python_api.evaluation": ("evaluate",),
    "python_api.penetration": ("analyze",),
    "python_api.recordings": ("open_recording",),
}

if TYPE_CHECKING:
    from meltwatch.camera.frame import Frame as Frame
    from meltwatch.camera.recordings.reader import DamagedFrameError as DamagedFrameError
    from meltwatch.camera.recordings.recording import Recording as Recording
    from meltwatch.core.errors import InputError as InputError
    from meltwatch.core.errors import MeltwatchError as MeltwatchError
    from meltwatch.core.errors import UnsupportedFormatError as UnsupportedFormatError
    from meltwatch.core.faults import FaultCode as FaultCode
    from meltwatch.core.states import FramePrediction as FramePrediction
    from meltwatch.evaluation.analysis import Analysis as Analysis
    from meltwatch.evaluation.classified_frames import ClassifiedFrame as ClassifiedFrame
    from meltwatch.evaluation.dataset_evaluation import Evaluation as Evaluation
    from meltwatch.inspection.program import Program as Program
    from meltwatch.inspection.results import Defect as Defect
    from meltwatch.inspection.results import WeldResult as WeldResult
    from meltwatch.models.depth.model import DepthModel as DepthModel
    from meltwatch.models.penetration.bundle import ModelBundle as ModelBundle
    from meltwatch.models.penetration.bundle import load_model as load_model
    from meltwatch.python_api.depth import DepthResult as DepthResult
    from meltwatch.python_api.depth import SolveResult as SolveResult
    from meltwatch.python_api.depth import predict as predict
    from meltwatch.python_api.depth import solve as solve
    from meltwatch.python_api.evaluation import evaluate as evaluate
    from meltwatch.python_api.penetration import analyze as analyze
    from meltwatch.python_api.recordings import open_recording as open_recording

    __version__: str
else:  # A type checker that saw __getattr__ would accept any misspelled name.
    __all__ = [name for names in _NAMES_BY_MODULE.values() for name in names]

    def __getattr__(name):
        if name == "__version__":
            return import_module("importlib.metadata").version(__name__)
        for module_name, names in _NAMES_BY_MODULE.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module_name}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return [*globals(), *__all__, "__version__"]
