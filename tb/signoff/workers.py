"""Processes that load a bench once, then fork to run one of its cases on some mutants.

Starting Python takes far longer than most mutants take to fail. The first half of this file is
the caller's side; the rest runs inside cocotb, or inside pytest as a plug-in.
"""

import json
import os
import re
import signal
import socket
import subprocess
from pathlib import Path

from tb.lib.regression import bench_environment, build_simulator, junk_arguments, read_outcome
from tb.lib.results import SignoffError
from tb.signoff.mutants import SELECT

_SOCKET = "SIGNOFF_SOCKET"
_COCOTB_START = "cocotb.logging:_configure,cocotb._init:init_package_from_simulation"
SKIPPED = "skipped"


class Worker:
    """``launch(environment, **streams)`` starts the process, which names its ``cases``."""

    def __init__(self, folder: Path, launch):
        folder.mkdir(parents=True, exist_ok=True)
        ours, theirs = socket.socketpair()
        self.log = folder / "log.txt"
        with theirs, ours, self.log.open("w") as log:
            streams = {"stdout": log, "stderr": log, "pass_fds": [theirs.fileno()]}
            self._process = launch({_SOCKET: str(theirs.fileno())}, **streams)
            self._channel = ours.makefile("rw")
        self.cases = self._answer()

    @classmethod
    def of_bench(cls, bench, mutants, folder, seed):
        simulator = build_simulator(mutants.design, backdoors=mutants.backdoors)
        environment = bench_environment(bench, mutants.design.top, seed)
        environment["PYGPI_USERS"] = f"{_COCOTB_START},{__name__}:serve_cocotb"

        def launch(extra, **streams):
            # A mutant may break a `parallel_case`, and it is for the bench to notice.
            command = [simulator, *junk_arguments(seed), "+verilator+noassert"]
            return subprocess.Popen(command, cwd=folder, env=environment | extra, **streams)

        return cls(folder, launch)

    def run(self, select, case, limit_s):
        """Why the case failed, or an empty string, and the CPU seconds that it took."""
        _send(self._channel, [select, case, limit_s])
        return self._answer()

    def _answer(self):
        if not (line := self._channel.readline()):
            raise SignoffError(f"a bench stopped:\n{self.log.read_text()[-2000:]}")
        return json.loads(line)

    def close(self):
        self._channel.close()
        self._process.wait()


def _send(channel, message):
    print(json.dumps(message), file=channel, flush=True)


def _serve(cases, read_failure):
    """Answer the caller until it hangs up. Only a child returns, with its mutants and case."""
    channel = socket.socket(fileno=int(os.environ[_SOCKET])).makefile("rw")
    _send(channel, cases)
    for line in channel:
        select, case, limit_s = json.loads(line)
        if not (child := os.fork()):
            signal.setitimer(signal.ITIMER_PROF, limit_s)  # of CPU time, and then it dies
            return select, case
        _, status, usage = os.wait4(child, 0)
        ended_by = -os.waitstatus_to_exitcode(status)
        if ended_by in (signal.SIGKILL, signal.SIGTERM):  # somebody else stopped it
            break
        failure = "it never ended" if ended_by == signal.SIGPROF else read_failure()[:300]
        _send(channel, [failure, usage.ru_utime + usage.ru_stime])
    os._exit(0)


def serve_cocotb():
    import cocotb
    from cocotb import _shutdown, regression

    def read_failure():
        failures = read_outcome(Path()).failures
        Path("results.xml").unlink(missing_ok=True)
        if "" in failures:
            raise SignoffError(failures[""])
        return "".join(failures.values())

    regression._setup_regression_manager()
    manager = regression._manager_inst
    wanted = os.environ["COCOTB_TEST_FILTER"]
    tests = {test.name: test for test in manager._test_queue if re.search(wanted, test.fullname)}
    cocotb.top[SELECT].value, case = _serve(list(tests), read_failure)
    manager._test_queue = [tests[case]]
    _shutdown.register(lambda: os._exit(0))  # a fork has none of the threads that an exit joins
    manager.start_regression()


def pytest_runtestloop(session):
    from _pytest.runner import runtestprotocol

    substitute = session.config.pluginmanager.get_plugin("substitute")
    verdict = substitute.folder / "verdict.txt"

    def run(item):
        reports = runtestprotocol(item, log=False)
        if failure := "".join(str(report.longrepr) for report in reports if report.failed):
            return failure
        is_skipped = any(report.skipped for report in reports) or not substitute.simulations
        return SKIPPED if is_skipped else ""

    def read_failure():
        failure = verdict.read_text()
        verdict.unlink()
        return failure

    # One test that runs here leaves the core and Numba's functions loaded for every child.
    any(run(item) != SKIPPED for item in session.items)
    items = {item.name: item for item in session.items}
    substitute.pins[SELECT], case = _serve(list(items), read_failure)
    verdict.write_text(run(items[case]))
    os._exit(0)
