import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]


@pytest.mark.parametrize("page", ["README.md", "docs/guide/python.md"])
def test_the_examples_run_and_print_what_they_say(page, capsys):
    blocks = re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)
    blocks = [block for block in blocks if "openai" not in block]
    assert blocks
    names = {}
    for block in blocks:
        exec(block, names)
        printed = capsys.readouterr().out.splitlines()
        for promised in re.findall(r"^print\(.*\)  # (.*)$", block, re.M):
            assert promised in printed
