"""Parses Markdown into a tree of plain elements, which the page builds with no HTML, link or picture from the text."""

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

type Node = str | tuple[str, list[Node]]  # text, or a tag and its children

_RULES = ["heading", "list", "table", "fence", "emphasis", "backticks", "escape"]


def tree_of(text: str) -> list[Node]:
    """Return headings, lists, tables, code and emphasis as elements. Anything else stays as it was typed."""
    return _children(SyntaxTreeNode(MarkdownIt("zero").enable(_RULES).parse(text)))


def _children(parent: SyntaxTreeNode) -> list[Node]:
    nodes: list[Node] = []
    for node in parent.children:
        if node.type in ("fence", "code_inline"):
            nodes.append(("pre" if node.type == "fence" else "code", [node.content]))
        elif node.type == "inline" or node.hidden:  # a tight list's paragraphs are hidden
            nodes += _children(node)
        else:
            nodes.append((node.tag, _children(node)) if node.tag else node.content)
    return nodes
