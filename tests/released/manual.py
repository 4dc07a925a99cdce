"""What the manual offers to a program."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
FOR_CONTRIBUTORS = ("architecture", "contributing", "evidence", "performance")


def names_in_code(root=ROOT):
    """Every name that the user's pages show as code."""
    pages = (each for each in root.glob("docs/*.md") if each.stem not in FOR_CONTRIBUTORS)
    text = "\n".join(page.read_text() for page in (root / "README.md", *pages))
    code = re.findall(r"```.*?```|`[^`]+`", text, re.S)
    return sorted(set(re.findall(r"[A-Za-z_]\w*", " ".join(code))))


def typescript_reader():
    """The code with which an app in another language reads the access row."""
    blocks = re.findall(r"```typescript\n(.*?)```", (ROOT / "docs/formats.md").read_text(), re.S)
    [reader] = (each for each in blocks if "export async function access(" in each)
    return reader
