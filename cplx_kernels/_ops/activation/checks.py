"""What an activation asks of its parameter."""

from torch import Tensor


def check_parameter(parameter: Tensor, paired: bool, z: Tensor, dim: int) -> None:
    """Check an activation's parameter, which holds one coefficient or a pair, against its input."""
    name = "the activation's parameter" if paired else "the activation's bias"
    if not (parameter.is_complex() if paired else parameter.is_floating_point()):
        raise RuntimeError(
            f"{name} is {parameter.dtype}, but must be {'complex' if paired else 'real'}; ck.cast "
            "changes a model's dtype and keeps it so"
        )
    if parameter.device != z.device:
        raise RuntimeError(
            f"the input is on {z.device} and {name} is on {parameter.device}, but they must be on "
            "the same device"
        )
    if parameter.shape == (1,):
        return
    if not -z.dim() <= dim < z.dim():
        raise RuntimeError(f"{name} runs along axis {dim}, but the input has shape {list(z.shape)}")
    if parameter.shape != (z.shape[dim],):
        channels = z.dim() > 2 and parameter.shape == (z.shape[1],)
        raise RuntimeError(
            f"{name} has shape {list(parameter.shape)}, but must have shape [1] or "
            f"[{z.shape[dim]}], for axis {dim} of {list(z.shape)}"
            + ". For a value for each channel, pass dim=1"
            * channels
        )
