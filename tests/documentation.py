"""The examples of docs/extending.md, so that the tests run what users copy."""

import re

from tests.conftest import ROOT

DOCUMENTED_FILES = ["qa/model/layers/gate.py", "qa/training/optimizers/sgd.py", "qa/scoring/metrics/answer_length.py"]


def read_documented_file(path):
    """Return the code block whose first line is `# path`."""
    text = (ROOT / "docs/extending.md").read_text(encoding="utf-8")
    return re.search(rf"```python\n(# {re.escape(path)}\n.*?)```", text, re.DOTALL)[1]
