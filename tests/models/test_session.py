"""Side effects of opening an ONNX Runtime session."""

import subprocess
import sys

SUBNORMAL_PROBE = """
import sys
from meltwatch.models.penetration.bundle import DEMO_DIRECTORY, get_onnx_path
from meltwatch.models.session import open_session

open_session(get_onnx_path(DEMO_DIRECTORY, "small"))
print(sys.float_info.min / 2 > 0)
"""


def test_first_session_does_not_flush_the_callers_subnormals_to_zero():
    # Only the first session in a process sets the floating-point mode, so this needs a new one.
    output = subprocess.check_output([sys.executable, "-c", SUBNORMAL_PROBE], text=True)
    assert output.strip() == "True"
