"""The tests of a library run only under scripts/test-adapters, which installs it and names it in ADAPTER_EXTRA."""

import os

from tests.llm import llm  # noqa: F401

if "ADAPTER_EXTRA" not in os.environ:
    collect_ignore = ["test_deepeval.py", "test_opik.py", "test_ragas.py", "test_library.py"]
