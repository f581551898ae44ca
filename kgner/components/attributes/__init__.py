"""Each entity's attributes: a result, a regimen, a site, size, stage, duration or date."""

from collections.abc import Sequence
from operator import attrgetter

from kgner.components.attributes.kinds import EntityKind, classify_mention
from kgner.components.attributes.lesions import assign_report_stages, assign_size, assign_stage
from kgner.components.attributes.regimens import assign_habit, assign_regimen
from kgner.components.attributes.results import assign_result
from kgner.components.attributes.sites import assign_site
from kgner.components.attributes.target import AttributeTarget
from kgner.components.attributes.times import assign_dates, assign_duration
from kgner.document import ATTRIBUTE_NAMES, Document
from kgner.text.normalization import get_default_normalizer

_RULES = {
    EntityKind.FINDING: (assign_result, assign_site, assign_size, assign_stage, assign_duration),
    EntityKind.TEST: (assign_result, assign_regimen),
    EntityKind.DRUG: (assign_result, assign_regimen),
    EntityKind.PROCEDURE: (assign_result,),
    EntityKind.BODY_PART: (assign_result,),
    EntityKind.OTHER: (),
    EntityKind.HABIT: (assign_habit,),
    EntityKind.UNKNOWN: (assign_result, assign_regimen, assign_size, assign_stage, assign_duration),
}


class AttributeComponent:
    """Assigns `attributes` by rules. A value whose owner is ambiguous is assigned to no entity."""

    requires = ("entities",)
    assigns = ("attributes",)

    def __call__(self, documents: Sequence[Document]) -> None:
        for document in documents:
            if document.entities:
                _annotate_document(document)


def _annotate_document(document: Document) -> None:
    source, text = document.text, get_default_normalizer()(document.text)
    entities = sorted(document.entities, key=attrgetter("start"))
    targets: list[AttributeTarget] = []
    for entity in entities:
        previous = targets[-1] if targets else None
        if previous and previous.end > entity.start:
            previous = previous.previous
        kind = classify_mention(text[entity.start : entity.end], entity.label)
        targets.append(target := AttributeTarget(entity.start, entity.end, kind, previous))
        for rule in _RULES[kind]:
            if rule is not assign_regimen or "value" not in target.attributes:
                rule(text, target)
    assign_report_stages(text, targets)
    assign_dates(text, targets)
    for entity, target in zip(entities, targets, strict=True):
        entity.attributes = None
        if found := target.attributes:
            entity.attributes = {
                name: value if isinstance(value, str) else source[value[0] : value[1]].strip()
                for name in ATTRIBUTE_NAMES
                if (value := found.get(name))
            }
