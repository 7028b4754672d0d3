"""Released names, flags and layouts stay. pinned.txt may gain lines, and a signature may gain defaults."""

from pathlib import Path

from c_abi.toolchain import config
from interface.surface import surface


def test_the_interface_is_as_pinned():
    config()
    pinned, now = set(Path(__file__).with_name("pinned.txt").read_text().splitlines()), set(surface())
    assert sorted(pinned - now) == [], "released programs may rely on these"
    assert sorted(now - pinned) == [], (
        "these are kept for good once released; surface.py says how to pin them"
    )
