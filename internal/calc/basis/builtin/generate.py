"""Writes the built-in basis sets into its own folder. README.md says how to run it."""

import json
import sys
from pathlib import Path
from typing import Any

from pyscf import gto
from pyscf.data.elements import ELEMENTS
from pyscf.lib.exceptions import BasisNotFoundError

ByElement = dict[str, list[Any]]
SYMBOLS: list[str] = ELEMENTS[1:87]


def lines_of(group: str) -> list[list[str]]:
    return [line.split() for line in group.split("$END")[0].splitlines() if line.strip()]


def read_shells(group: str) -> ByElement:
    """The elements come in the order of their numbers, each under its name."""
    elements: list[list[Any]] = []
    for words in lines_of(group):
        if len(words) == 1:
            elements.append([])
        elif len(words) == 2:
            elements[-1].append(["SPDFG".index(words[0].upper())])
        else:
            elements[-1][-1].append([float(words[1]), float(words[2])])
    return dict(zip(SYMBOLS, elements, strict=True))


def read_ecp(group: str) -> tuple[str, list[Any]]:
    """The channels come in the order s, p, d and so on, and the last is the local one."""
    (name, *_, core_electrons, _), *lines = lines_of(group)
    channels: list[list[list[list[float]]]] = []
    while lines:
        count = int(lines[0][0])
        terms, lines = lines[1 : 1 + count], lines[1 + count :]
        by_power: list[list[list[float]]] = [[] for _ in range(1 + max(int(power) for _, power, _ in terms))]
        for coefficient, power, exponent in terms:
            by_power[int(power)].append([float(exponent), float(coefficient)])
        channels.append(by_power)
    numbered = [[-1, channels[-1]], *map(list, enumerate(channels[:-1]))]
    return name.removesuffix("-ECP").capitalize(), [int(core_electrons), numbered]


def from_gamess(text: str) -> tuple[ByElement, ByElement]:
    shells, *ecps = text.split("$DATA")[1].split("$ECP")
    return read_shells(shells), dict(map(read_ecp, ecps))


def from_pyscf(name: str) -> tuple[ByElement, ByElement]:
    shells: ByElement = {}
    for symbol in SYMBOLS:
        try:
            shells |= gto.format_basis({symbol: name})
        except BasisNotFoundError:  # the lanthanides
            continue
    return shells, {symbol: ecp for symbol in shells if (ecp := gto.basis.load_ecp(name, symbol))}


def write(name: str, shells: ByElement, ecps: ByElement) -> None:
    def one_on_each_line(elements: ByElement) -> str:
        return ",\n".join(f'"{symbol}":{json.dumps(v, separators=(",", ":"))}' for symbol, v in elements.items())

    text = f'{{"basis":{{\n{one_on_each_line(shells)}\n}},"ecp":{{\n{one_on_each_line(ecps)}\n}}}}\n'
    Path(__file__).with_name(f"{name}.json").write_text(text)


write("omol25", *from_gamess(Path(sys.argv[1]).read_text()))
for name in ("def2-svp", "def2-tzvp"):
    write(name, *from_pyscf(name))
