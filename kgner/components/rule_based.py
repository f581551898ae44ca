"""The built-in components that follow the model, in order."""

from collections.abc import Iterable, Sequence

from kgner.components.assertions import AssertionComponent
from kgner.components.attributes import AttributeComponent
from kgner.components.base import Component
from kgner.components.entity_linker import Linker, LinkerComponent
from kgner.components.sections import SectionComponent
from kgner.components.terms import TermComponent
from kgner.components.terms.dictionary import add_recognizable_terms
from kgner.document import Term
from kgner.files import PathLike


def build_rule_components(
    dictionary: Iterable[Term] = (),
    blocklist: Iterable[str] = (),
    assertions: bool = True,
    rules: Iterable[PathLike] = (),
    *,
    code_list: Sequence[Term] = (),
    linker: Linker | None = None,
    has_model: bool = True,
) -> list[Component]:
    """Return the components for these options.

    `assertions`, or any `rules` file, enables sections, assertions and attributes.
    Only without a model are the names of `code_list`
    and `linker` matched in the text, with the shipped terms.
    """
    terms, blocked, rules = list(dictionary), list(blocklist), list(rules)
    coded_terms = [*(term for term in terms if term.code and has_model), *code_list]
    if not has_model and (code_list or linker):
        terms = add_recognizable_terms(terms, [*code_list, *(linker.terms if linker else ())])
    components: list[Component] = []
    if terms or blocked:
        components.append(TermComponent(terms, blocked))
    if linker:
        components.append(LinkerComponent(linker))
    if coded_terms:
        components.append(LinkerComponent(Linker(coded_terms)))
    if assertions or rules:
        components += [SectionComponent(rules), AssertionComponent(rules), AttributeComponent()]
    return components
