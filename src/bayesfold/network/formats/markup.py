"""The two XML formats: XMLBIF 0.3 and GeNIe's XDSL."""

from __future__ import annotations

from codecs import BOM_UTF8
from xml.etree.ElementTree import Element, ParseError, SubElement, indent, tostring

from defusedxml.ElementTree import fromstring

from bayesfold.data.files import Oversized
from bayesfold.errors import FormatError
from bayesfold.network.formats.declared import Contents, Declared, states_by_name
from bayesfold.network.formats.spelled import Spelled


def read_xml(raw: bytes) -> Contents:
    """The states and the tables of either format, which the root element tells apart."""
    try:
        root = fromstring(raw.removeprefix(BOM_UTF8).lstrip())  # entities are refused
    except (ParseError, ValueError, LookupError) as error:
        raise FormatError(f"it is not plain XML: {error}") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
        element.attrib = {key.lower(): value for key, value in element.items()}
    if root.tag not in ("bif", "smile"):
        raise FormatError(f"expected <BIF> or <smile>, not <{root.tag}>")
    return _xmlbif(root) if root.tag == "bif" else _xdsl(root)


def write_xmlbif(variables: list[Spelled]) -> bytes:
    """The text of an XMLBIF 0.3 file."""

    def add(parent: Element, tag: str, texts: list[str]) -> None:
        for text in texts:
            if text != text.strip():
                raise FormatError(f"XMLBIF drops the outer spaces of {text!r}; write BIF (.bif)")
            SubElement(parent, tag).text = text

    root = Element("BIF", VERSION="0.3")
    net = SubElement(root, "NETWORK")
    add(net, "NAME", ["unknown"])
    for x in variables:
        element = SubElement(net, "VARIABLE", TYPE="nature")
        add(element, "NAME", [x.name])
        add(element, "OUTCOME", x.states)
    for x in variables:
        element = SubElement(net, "DEFINITION")
        add(element, "FOR", [x.name])
        add(element, "GIVEN", x.parents)
        add(element, "TABLE", ["\n        ".join(map(" ".join, x.rows))])
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "unicode")}\n'.encode()


def _texts(element: Element, tag: str) -> list[str]:
    return ["".join(child.itertext()).strip() for child in element.findall(tag)]


def _one(element: Element, tag: str, owner: str) -> str:
    if len(texts := _texts(element, tag)) != 1:
        raise FormatError(f"{owner} needs one <{tag.upper()}>, not {len(texts)}")
    return texts[0]


def _xmlbif(root: Element) -> Contents:
    if len(root.findall("network")) != 1:
        raise FormatError("<BIF> needs one <NETWORK>")
    variables, tables = [], []
    for element in root.findall("network/variable"):
        name = _one(element, "name", "each <VARIABLE>")
        if (kind := element.get("type", "nature").lower()) not in ("nature", "chance", "discrete"):
            raise FormatError(f"{name!r} is a {kind} node, and only chance nodes are supported")
        variables.append((name, _texts(element, "outcome")))
    for element in root.findall("network/definition"):
        name = _one(element, "for", "each <DEFINITION>")
        numbers = _one(element, "table", repr(name)).split()
        tables.append(Declared(name, _texts(element, "given"), numbers))
    return states_by_name(variables), tables


def _xdsl(root: Element) -> Contents:
    if root.find("dynamic") is not None:
        raise FormatError("dynamic networks are not supported")
    nodes = root.findall("nodes/*")
    by_agrum = any("agrum" in genie.get("app", "").lower() for genie in root.iter("genie"))
    if by_agrum and any(len(text.split()) > 1 for text in _texts(root, "nodes/*/parents")):
        raise FormatError("aGrUM orders XDSL parents unlike GeNIe; save it from there as XMLBIF")
    for node in nodes:
        if node.tag not in ("cpt", "deterministic"):
            raise FormatError(
                f"{_id(node)!r} is a <{node.tag}>; only cpt and deterministic are read"
            )
    states = states_by_name([(_id(node), list(map(_id, node.findall("state")))) for node in nodes])
    return states, (_xdsl_table(node, states[_id(node)]) for node in nodes)


def _xdsl_table(node: Element, labels: tuple[str, ...]) -> Declared:
    name, parents = _id(node), " ".join(_texts(node, "parents")).split()
    if node.tag == "cpt":
        return Declared(name, parents, _one(node, "probabilities", repr(name)).split())
    results = _one(node, "resultingstates", repr(name)).split()
    if len(results) * len(labels) > 1e8:
        raise Oversized(f"the table of {name!r} has more than 100,000,000 entries")
    return Declared(
        name, parents, ["01"[label == result] for result in results for label in labels]
    )


def _id(element: Element) -> str:
    return element.get("id", "")
