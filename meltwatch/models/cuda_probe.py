"""A test inference on CUDA in a subprocess.

An incomplete cuDNN installation aborts the process on the first convolution, and a faulty driver
can hang it. Neither raises an exception, so neither may happen in the caller's process.
"""

import functools
import subprocess
import sys

import numpy as np

from meltwatch.models.directory import BUNDLED_DIRECTORY
from meltwatch.models.session import CudaError, format_error, has_cuda_driver, open_session

PROBE_COMMAND = [sys.executable, "-P", "-m", "meltwatch.models.cuda_probe"]
PROBE_TIMEOUT_S = 30.0


@functools.cache
def find_cuda_failure() -> str | None:
    """Return why CUDA cannot run, or None if it can. Without a driver, no process is started."""
    if not has_cuda_driver():
        return "no NVIDIA driver is installed"
    try:
        result = subprocess.run(
            PROBE_COMMAND,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=PROBE_TIMEOUT_S,
        )
    except subprocess.TimeoutExpired:
        return f"a test inference timed out after {PROBE_TIMEOUT_S:g} s"
    if result.returncode == 0:
        return None
    last_line = (result.stderr.strip() or "no error output").splitlines()[-1]
    return f"a test inference exited with status {result.returncode} ({format_error(last_line)})"


def run_test_inference() -> None:
    """Run the demo network on CUDA. On failure, exit with the cause on standard error."""
    try:
        session = open_session(BUNDLED_DIRECTORY / "demo" / "small.onnx", "cuda")
        (network_input,) = session.get_inputs()
        image = np.zeros((1, *network_input.shape[1:]), np.float32)
        session.run(None, {network_input.name: image})
    except CudaError as error:
        sys.exit(error.cause)
    except Exception as error:  # ONNX Runtime's errors share no narrower base class.
        sys.exit(format_error(error))


if __name__ == "__main__":
    run_test_inference()
