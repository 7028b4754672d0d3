"""The pages list what there is, and their links lead somewhere."""

import re
from pathlib import Path

import pytest

import acl
from acl import ops, writer

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def missing(names, page):
    text = (ROOT / "docs" / page).read_text()
    return [name for name in names if not re.search(rf"[`.]{name}\b", text)]


def test_every_activation_is_listed():
    assert missing([kind.name.lower() for kind in acl.ActivationKind], "python-api.md") == []


def test_every_operator_is_listed():
    assert missing(ops.__all__, "fusion.md") == []


def test_every_name_of_the_writer_is_listed():
    names = [*writer.__all__, *(name for name in dir(writer.KernelWriter) if name[0] != "_")]
    for kind in (writer.AddressMode, writer.SamplerFormat, writer.UnaryOp, writer.BinaryOp, writer.TernaryOp):
        names += kind
    assert missing(names, "kernel-writer.md") == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
