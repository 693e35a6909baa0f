import os

import pytest
import torch

from tests.gpu.interpreter import patch_interpreter

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"
    patch_interpreter()


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)
