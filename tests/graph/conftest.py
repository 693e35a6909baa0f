import logging

import pytest
import torch


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()
    # With pytest's handler on it, this logger would have torch print every graph many times over.
    logging.getLogger("torch.__trace").handlers.clear()
