import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent


def test_the_public_names_signatures_settings_flags_and_routes_are_those_that_were_promised():
    printed = subprocess.check_output([sys.executable, "-m", "tests.promises.surface"], cwd=HERE.parents[1], text=True)
    found, promised = set(printed.splitlines()), set((HERE / "surface.txt").read_text().splitlines())
    assert sorted(promised - found) == [], "Programs depend on these. A signature may only gain optional parameters."
    assert sorted(found - promised) == [], (
        "To promise these, write the output of tests.promises.surface to surface.txt."
    )
