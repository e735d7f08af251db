"""The manual's pages, and the commands and programs that they print."""

import re
import shlex
from dataclasses import dataclass, replace

from tb.lib.data import ROOT

TUTORIALS = sorted(ROOT.glob("docs/tutorials/*.md"))
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/**/*.md"))]

# These need a card, a shell's checkout, the network or root, or a make target runs them.
_NOT_RUN = re.compile(
    r"^(?!lightpace |curl |python examples/|iverilog |vvp |tshark |kill \$!)|--device"
    r"|^lightpace (bench|synth|board|live) "
)
_QUICK = re.compile(
    r"^lightpace (budget|wireshark|topology (torus|plan)|ctl .*--sim pacer\b|ocs serve|pace|swift"
    r"|generate (?!nic|transport|.*--shell))|^curl "
)


@dataclass(frozen=True)
class Step:
    """One shell command, or one whole Python block."""

    language: str
    text: str
    output: str = ""
    """What an `output` block after it shows: some of its lines, where `...` stands for anything."""

    @property
    def words(self):
        return shlex.split(self.text, comments=True)

    @property
    def status(self):
        """What the command's comment says that it exits with."""
        return int("# exits with 1" in self.text)

    @property
    def saved_as(self):
        """The file that a Python block names in its first line."""
        named = re.match(r"# (\w+\.py)\n", self.text)
        return named and named[1]

    def missing_from(self, printed):
        """The lines of ``output`` that were not printed, in that order. Spacing does not count."""
        lines, missing = [" ".join(line.split()) for line in printed.splitlines()], []
        for shown in self.output.splitlines():
            pattern = ".*".join(re.escape(" ".join(part.split())) for part in shown.split("..."))
            if found := [n for n, line in enumerate(lines) if re.fullmatch(pattern, line)]:
                lines = lines[found[0] + 1 :]
            else:
                missing.append(shown)
        return missing

    @property
    def can_run(self):
        if self.language == "python":  # an excerpt imports nothing
            return "import " in self.text and "open_bar(" not in self.text
        return not _NOT_RUN.search(self.text)

    @property
    def is_quick(self):
        return self.can_run and self.language == "sh" and bool(_QUICK.search(self.text))


def steps_of(text):
    steps = []
    for language, block in re.findall(r"^```(sh|python|output)\n(.*?)^```", text, re.M | re.S):
        if language == "output":
            steps[-1] = replace(steps[-1], output=block)
            continue
        lines = block.replace("\\\n", " ").splitlines() if language == "sh" else [block]
        steps += [Step(language, line) for line in lines if line.strip()]
    return steps


def prose_of(text):
    return re.sub(r"^```.*?^```", "", text, flags=re.M | re.S)


def anchors_of(text):
    """As GitHub derives them from headings."""
    headings = re.findall(r"^#+ (.*)", prose_of(text), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}
