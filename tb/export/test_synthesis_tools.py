"""How the synthesis tools are started."""

import os
from concurrent.futures import ThreadPoolExecutor

from lightpace.hdl.export.synthesis import synthesise
from lightpace.hdl.export.verilog import wrap
from tb.export.test_wrapper import Table

# As the WebAssembly builds do, it writes its compiled form in place on first use.
YOSYS = """#!/bin/sh
home=$(dirname "$0")
if [ ! -e "$home/compiled" ]; then
    echo once >> "$home/compilations"
    sleep 0.3
    touch "$home/compiled"
fi
[ "$1" = --version ] && exec echo Yosys 1
echo '{"creator": "Yosys 1", "design": {"num_cells_by_type": {"LUT4": 3}}}' > area.json
"""


def test_syntheses_started_together_let_the_tool_compile_itself_once(tmp_path, monkeypatch):
    (tmp_path / "yosys").write_text(YOSYS)
    (tmp_path / "yosys").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("LIGHTPACE_CACHE", str(tmp_path / "cache"))
    designs = [wrap(Table("sync"), top) for top in ("first", "second")]
    with ThreadPoolExecutor() as pool:
        figures = list(pool.map(lambda design: synthesise(design, "xcup"), designs))
    assert [each["luts"] for each in figures] == [3, 3]
    assert (tmp_path / "compilations").read_text() == "once\n"
