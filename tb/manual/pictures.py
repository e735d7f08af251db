"""Writes the README's pictures: two plots from the report of the fibre-cut example."""

import base64
import html
import re
import tempfile
from pathlib import Path

from tb.lib.command import lightpace
from tb.lib.data import EXAMPLES, ROOT

PLOTS = {"Each step's wait for the network": "fibre-cut-steps.svg", "Light": "fibre-cut-light.svg"}


def extract(report):
    found = re.findall(r'<img alt="([^"]*)" src="data:[^,]*,([^"]*)"', report.read_text())
    images = {html.unescape(title): base64.b64decode(image) for title, image in found}
    for title, name in PLOTS.items():
        (ROOT / "docs" / "pictures" / name).write_bytes(images[title])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        example = EXAMPLES / "training-fibre-cut.toml"
        done = lightpace("run", example, "-o", folder, "--engine", "rtl")
        assert done.status == 0, done.stderr
        extract(Path(folder, "report.html"))
