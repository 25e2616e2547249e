"""From texts to counts in one step."""

from ...ops.ir.declined import Declined
from ...ops.ir.graph import Node
from ..rewriting.pattern import Match
from ..rewriting.rules import Outcome, Rules, Site, rule


@rule(Match("CountNgrams", Match("FindWords", Match("Tokenize", name="tokens"), name="ids"), name="counts"))
def count_without_padding(site: Site, tokens: Node, ids: Node, counts: Node) -> Outcome:
    """Padding that is no word of the vocabulary is part of no n-gram."""
    vocabulary, cutting = ids.attrs["vocabulary"], dict(tokens.attrs)
    if cutting.pop("marks") or cutting.pop("padding") in vocabulary.positions:
        return Declined("the marks or the padding may be counted")
    return site.add("CountTokens", *tokens.inputs, *counts.inputs[1:], vocabulary=vocabulary, **cutting, **counts.attrs)


count_tokens_at_once = Rules(count_without_padding)
