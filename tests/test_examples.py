import re
import subprocess
import sys
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[1] / "examples"
EXPECTED = {
    "biased_coin": r"reaches p = 0\.6 .*\n.*p = 0\.6000",
    "chest_clinic": r"tuberculosis +0\.392\ncancer +0\.444\nbronchitis +0\.629",
    "diagnosis": r"right for [89]\d%",
    "dna_words": r"z\nGATAAG",
    "maia": r"(?s)0\.562500 +0\.5[56].*0\.944301 +0\.94.*0\.588774 +0\.5[89]",
    "meningitis": r"stiff neck +meningitis 0\.0002",
    "moody_maia": r"learned .* 0\.9\d",
    "on_dask": r"^(.* agrees: True\n){3}$",
    "two_coins": r"p = 0\.8[01].*\n.*p = 0\.10",
}


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.py")), ids=lambda path: path.stem)
def test_an_example_prints_its_answer(path, tmp_path):
    done = subprocess.run([sys.executable, path], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert re.search(EXPECTED[path.stem], done.stdout), done.stdout
