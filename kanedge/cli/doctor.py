from dataclasses import asdict
from json import dumps

import typer

from kanedge.cli import options


def doctor(json: options.Json = False) -> None:
    """Show what this device has, what is missing, and the command that fixes it."""
    from kanedge.tools.doctor import examine

    checks = examine()
    if json:
        print(dumps({"checks": [asdict(check) for check in checks]}))
    else:
        width = max(len(check.part) for check in checks)
        for check in checks:  # No table, which would fold the commands that are to be copied.
            print(f"{check.state:6}  {check.part:{width}}  {check.detail}")
    if any(check.state == "fault" for check in checks):
        raise typer.Exit(1)
