"""VARIANT_OF: the simplified form of each traditional or variant character."""

from collections import defaultdict

from opencc import OpenCC

from .sources import SourceTables, is_in_basic_block


def read_listed_forms(sources: SourceTables) -> dict[str, str]:
    """Map the standard table's traditional and variant forms to their most frequent target."""
    targets = defaultdict(list)
    for standard, traditional, variant in sources.fetch_rows(
        "SELECT 规范字, 繁体字, 异体字 FROM tghb_variants"
    ):
        if traditional != standard:
            targets[traditional].append(standard)
        if variant not in sources.standard:
            targets[variant].append(standard)
    return {
        form: max(standards, key=sources.frequency.__getitem__)
        for form, standards in targets.items()
        if len(form) == 1
    }


def build_simplified_forms(sources: SourceTables, characters: list[str]) -> dict[str, str]:
    """Map `characters` to simplified forms by the standard table, then OpenCC, then Unihan."""
    converters = [OpenCC(name) for name in ("t2s", "tw2s", "hk2s")]
    unihan = sources.read_unihan("kSimplifiedVariant")
    forms = read_listed_forms(sources)
    for character in characters:
        if character in forms or character in sources.standard:
            continue
        candidates = [converter.convert(character) for converter in converters]
        candidates += [chr(int(code.removeprefix("U+"), 16)) for code in unihan[character]]
        for candidate in candidates:
            # Forms simplified by analogy outside the standard are in no font or vocabulary.
            usable = candidate in sources.standard or is_in_basic_block(candidate)
            if candidate != character and usable:
                forms[character] = candidate
                break

    def resolve_form(form: str) -> str:
        return form if form in sources.standard else forms.get(form, form)

    return {
        form: resolve_form(target) for form, target in forms.items() if resolve_form(target) != form
    }
