import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_each_recipe_stands_alone_and_passes_strict_mypy(tmp_path):
    sections = [
        section
        for page in ROOT.glob("docs/recipes/*.md")
        for section in page.read_text("utf-8").split("\n## ")[1:]
    ]
    assert sections
    for section in sections:
        blocks = re.findall(r"^```python\n(.*?)^```", section, re.M | re.S)
        assert blocks, section
        name = re.sub(r"\W", "_", section.partition("\n")[0])
        (tmp_path / f"{name}.py").write_text("\n".join(blocks), "utf-8")
    command = [sys.executable, "-m", "mypy", "--strict", "--config-file=", "."]
    command += ["--cache-dir", ROOT / ".mypy_cache/recipes"]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert report.startswith(f"Success: no issues found in {len(sections)} "), report
