"""Initial values for complex layers: drawn from the fans alone, or fitted to a batch of data."""

from cplx_kernels.init.calibration import calibrate_
from cplx_kernels.init.trabelsi import trabelsi_

__all__ = ["calibrate_", "trabelsi_"]
