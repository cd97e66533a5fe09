"""Functions that any executor's workers can import."""

import os

from waiting import eventually

GAIN = 1
OFFSETS = {"x": 0}


def amplify(x):
    return GAIN * x + OFFSETS["x"]


class Refusal(Exception):
    severity = 1

    def __init__(self, code):
        super().__init__(f"code {code}")
        self.code = code


def refuse(code):
    raise Refusal(code)


def square(x):
    return x * x


def pid():
    return os.getpid()


def hold(folder):
    """Notes its process in the folder, and returns once that has a file `go`."""
    (folder / f"{os.getpid()}.pid").touch()
    eventually((folder / "go").exists)


def note(folder, value):
    with open(folder / "notes", "a") as file:
        print(value, file=file)
    return value
