"""Parts written as scripts at 200 frames/s: long seams of 120 ms, short ones of 40, 30 apart."""

from meltwatch.inspection.part_evaluator import PartEvaluator
from meltwatch.inspection.part_type import PartType, create_part_plan
from meltwatch.inspection.program import Program
from meltwatch.inspection.seam_cutter import PartFrame
from tests.support.scripts import FPS, iter_script_frames

PROGRAMS = {
    "long": {"expected_length_ms": 110, "max_run_ms": 10},
    "short": {"expected_length_ms": 35, "max_run_ms": 10, "min_frames": 5},
}
PART_TYPES = {
    "tab": {"seams": ["long", "short", "long"]},
    "busbar": {"seams": ["long", "long", "short"] * 8},
}
SEAM_SCRIPTS = {"long": "G" * 24, "short": "G" * 8}
GAP = "I" * 6
FAULTY_LONG_SEAM = "G" * 8 + "B" * 8 + "G" * 8


def join_seam_scripts(scripts):
    """Return the script of a part. An empty script is a missing seam."""
    return GAP + "".join(script + GAP for script in scripts if script)


def create_part_script(part_type="tab", replacements=None):
    """Return a good part, except for `replacements`, which maps indices from 1 to seam scripts."""
    programs = enumerate(PART_TYPES[part_type]["seams"], 1)
    return join_seam_scripts(
        (replacements or {}).get(index, SEAM_SCRIPTS[program]) for index, program in programs
    )


def evaluate_part_script(script, seams, programs=PROGRAMS, fps=FPS, **plan_fields):
    """Return the `PartResult` of `script`, for a part type with the programs named in `seams`."""
    programs = {name: Program(**limits) for name, limits in programs.items()}
    plan = create_part_plan("tab", {"tab": PartType(seams=seams)}, programs)
    evaluator = PartEvaluator(plan.model_copy(update=plan_fields), dict.fromkeys(programs), fps, 0)
    for frame in iter_script_frames(script, fps):
        if evaluator.add_frame(PartFrame(*frame, None)):
            evaluator.get_progress()
    return evaluator.finish_part(len(script) / fps).part


async def weld_part(pipeline, script, part_id="P", part_type="tab", seams=()):
    """Run one attempt on a `FakePipeline`, and return its `LiveWeld` once that is published."""
    handle = pipeline.station.start_part(part_id, part_type, seams)
    pipeline.feed_script(script[0])
    await handle.start_event
    await pipeline.station.wait_for_part_history()
    pipeline.feed_script(script[1:])
    pipeline.station.stop_part()
    pipeline.feed_script("I")
    return (await handle.end_event).weld
