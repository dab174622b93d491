"""Text files of numbers and names, however they are separated."""

import re
from collections.abc import Iterable
from pathlib import Path

from recon.errors import InputError
from recon.formats.files import read_text


def read_rows(path: Path) -> list[list[str]]:
    """The words of each line that has any, without comments.

    A decimal comma splits a number in two, which every caller notices by the count.
    """
    lines = (re.sub(r"(^|\s)#.*", "", line) for line in read_text(path).splitlines())
    return [words for line in lines if (words := re.findall(r"[^\s,;:\[\]]+", line))]


def read_words(path: Path) -> list[str]:
    return [word for row in read_rows(path) for word in row]


def as_numbers(path: Path, words: Iterable[str]) -> list[float]:
    try:
        return [float(word) for word in words]
    except ValueError as error:
        word = str(error).partition(": ")[2][:40]
        raise InputError(f"{path} has {word} where a number belongs. Mend it.") from error
