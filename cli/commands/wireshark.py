"""``lightpace wireshark``."""

from ...files.atomic import write_folder
from ...host.wireshark import dissectors
from ..options import JsonOption, OutputFolder, command_app
from ..output import print_result

app = command_app()


@app.command()
def wireshark(output: OutputFolder, as_json: JsonOption = False) -> None:
    """Copy the Lua dissectors into a folder, such as ~/.local/lib/wireshark/plugins."""
    texts = {path.name: path.read_text() for path in dissectors()}
    write_folder(output, texts)
    print_result({"files": [str(output / name) for name in texts]}, as_json)
