"""Marks cells and code as short or long for manual.css, since a style cannot count characters."""

from xml.etree.ElementTree import Element

from markdown import Extension, Markdown
from markdown.treeprocessors import Treeprocessor

SHORT, LONG = 24, 60
# Below the priority at which Markdown makes inline code.
PRIORITY = 10


class Lengths(Treeprocessor):
    def run(self, root: Element) -> None:
        for element in (*root.iter("td"), *root.iter("code")):
            if not SHORT < (length := len("".join(element.itertext()))) < LONG:
                element.set("class", "short" if length <= SHORT else "long")


class MarkLengths(Extension):
    def extendMarkdown(self, md: Markdown) -> None:
        md.treeprocessors.register(Lengths(md), "lengths", PRIORITY)
