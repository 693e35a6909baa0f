from tests.interop.conftest import peer  # noqa: F401
