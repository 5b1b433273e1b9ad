"""On a terminal, users' text stays text."""

import os
import pty
import subprocess
from contextlib import suppress

import pytest

CLEAR, EIGHT_BIT_CLEAR = "\x1b[2J", "\x9b2J"
TEXT = f"a{CLEAR}{EIGHT_BIT_CLEAR}"


def on_terminal(command, folder):
    ours, theirs = pty.openpty()
    shown = b""
    with subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=theirs, stderr=theirs):
        os.close(theirs)
        # Reading fails once the command has ended.
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    return shown.decode()


@pytest.mark.parametrize(
    "command",
    [
        ["wordpiece", "decode", "4", "--tokenizer", "vocab.txt"],
        ["wordpiece", "vocab", "a", "--json", "--tokenizer", "vocab.txt"],
        ["wordpiece", "encode", "vocab.txt", "--output", "out", "--padding", TEXT],
        ["wordpiece", TEXT],
        ["wordpiece-sql", "--format", "json", "-c", f"SELECT '{TEXT}' AS text"],
        ["wordpiece-sql", "--format", TEXT],
    ],
)
def test_control_characters_are_shown_and_not_obeyed(tmp_path, command):
    (tmp_path / "vocab.txt").write_text(f"[PAD]\n[UNK]\n[CLS]\n[SEP]\n{TEXT}\n")
    shown = on_terminal(command, tmp_path)
    assert "2J" in shown and CLEAR not in shown and EIGHT_BIT_CLEAR not in shown
