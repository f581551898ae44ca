"""Finding the mentions of concepts in a tagged note, and what each says about the patient."""

import re
from collections.abc import Collection, Iterator
from operator import attrgetter
from typing import NamedTuple

from ahocorasick_rs import AhoCorasick, Implementation, MatchKind

from kgner.aggregation.concepts import load_concept_index
from kgner.components.assertions import AssertionComponent
from kgner.components.attributes import AttributeComponent
from kgner.components.attributes.kinds import EntityKind
from kgner.components.sections import SectionComponent
from kgner.document import Document, Entity, Section
from kgner.text.normalization import get_default_normalizer

CONTEXT_LENGTH = 20

# The other statuses are family, conditional, allergy and stopped.
YES, NO, POSSIBLE = "yes", "no", "possible"
_STATUSES = {"present": YES, "absent": NO}

# Beside these, a name is part of another term: 非霍奇金淋巴瘤, 糖尿病饮食, 尿白细胞.
_OTHER_TERM_BEFORE = re.compile("(?:[非抗类假]|假性)$")
_OTHER_TERM_AFTER = re.compile(
    "饮食|专?科|门诊|中心|教育|宣教|前期|筛查|风险|高危人群|疫苗|抗体|抵抗|受体|释放|药|用药|样|面容"
)
_OTHER_SPECIMEN = re.compile(r"(?:尿液?|便|[胸腹]水|脑脊液|积液|引流液)(?:常规)?[中示: ]{0,2}$")
# A term with this ending still mentions the name inside it: 血糖升高至15mmol/L.
_PHRASE_END = re.compile("(?:[升增偏]高|[降减偏]低|史|术后|过敏|阳性|阴性)$")
_ALLERGY = re.compile(r"(?:[、及和][^,。;、\n]{2,8}?){0,4}[\"类等药物]{0,5}(?:过敏|皮试)")
_STOPPED_BEFORE = re.compile(
    r"(?<![未不勿])停(?:用|服|止使用|止服用)?了?(?:[^,。;、\n改换予加]{2,8}[、及和]){0,3}\"?$"
)
_STOPPED_AFTER = re.compile("(?:现?已|自行)停")


class Observation(NamedTuple):
    """A mention of `concept`. `is_tagged` is False if the input had no entity for it."""

    entity: Entity
    concept: str
    status: str
    is_tagged: bool


class ObservationFinder:
    """Finds the mentions of `concepts`, by their names in the text and by each entity's `term`.

    A name that the model missed is found only for `untagged_concepts`. Such a mention, and an
    entity without an assertion, goes through the rule components here.
    """

    def __init__(self, concepts: Collection[str], untagged_concepts: Collection[str]) -> None:
        self._index, self._normalize = load_concept_index(), get_default_normalizer()
        self._untagged_concepts = set(untagged_concepts)
        self._kinds = {concept: self._index.get_kind(concept) for concept in concepts}
        self._concepts = {self._normalize(concept): concept for concept in concepts}
        self._concepts |= {k: v for k, v in self._index.concepts.items() if v in self._kinds}
        # A longer term hides the name inside it: 血红蛋白 in 糖化血红蛋白.
        hiding_names = (name for name in self._index.concepts if not _PHRASE_END.search(name))
        self._names = list({*self._concepts, *hiding_names})
        self._automaton = AhoCorasick(
            self._names,
            matchkind=MatchKind.LeftmostLongest,
            implementation=Implementation.ContiguousNFA,
        )
        self._components = SectionComponent(), AssertionComponent(), AttributeComponent()

    def find_observations(
        self, document: Document, include_unknown: bool = False
    ) -> list[Observation]:
        """Return the observations in text order. `document` is not modified.

        With `include_unknown`, an entity that overlaps no other observation is its own concept.
        """
        text = self._normalize(document.text)
        tagged = {(entity.start, entity.end): entity for entity in document.entities}
        mentions = dict(self._match_names(text, tagged))
        for span, entity in tagged.items():
            # An entity that only resembles its term may be another concept.
            is_exact = entity.term and entity.similarity in (None, 1.0) and span not in mentions
            if is_exact and text[slice(*span)] not in self._index.concepts:
                concept = self._index.get_concept(entity.term or "")
                mentions |= {span: concept} if concept in self._kinds else {}
        if include_unknown:
            covered = {offset for span in mentions for offset in range(*span)}
            for span, entity in tagged.items():
                if covered.isdisjoint(range(*span)) and text[slice(*span)] not in self._concepts:
                    mentions[span] = entity.term or document.text[slice(*span)]
        entities = [tagged.get(span) or Entity(*span, "") for span in sorted(mentions)]
        observations = []
        for entity in self._complete_entities(document, entities):
            span = entity.start, entity.end
            concept = mentions[span]
            if status := _get_status(text, entity, self._kinds.get(concept, EntityKind.UNKNOWN)):
                observations.append(Observation(entity, concept, status, span in tagged))
        return observations

    def _match_names(
        self, text: str, tagged: dict[tuple[int, int], Entity]
    ) -> Iterator[tuple[tuple[int, int], str]]:
        for index, start, end in self._automaton.find_matches_as_indexes(text):
            name = self._names[index]
            if not (concept := self._concepts.get(name)):
                continue
            is_test = self._kinds[concept] is EntityKind.TEST
            if (start, end) not in tagged:
                if _is_letter(name[0]) and _is_letter(text[start - 1 : start]):
                    continue
                if _is_letter(name[-1]) and _is_letter(text[end : end + 1]):
                    continue
                is_short = len(name) < (3 if name.isascii() and not is_test else 2)
                # The head of a longer entity counts as tagged: 肺癌 in 左肺癌.
                if (is_short or concept not in self._untagged_concepts) and (
                    is_test or not any((x, end) in tagged for x in range(start - 12, start))
                ):
                    continue
            before = _OTHER_SPECIMEN if is_test else _OTHER_TERM_BEFORE
            if before.search(text, max(start - 8, 0), start):
                continue
            is_drug_class = self._kinds[concept] is EntityKind.DRUG and text.startswith("药", end)
            if is_drug_class or not _OTHER_TERM_AFTER.match(text, end):
                yield (start, end), concept

    def _complete_entities(self, document: Document, entities: list[Entity]) -> list[Entity]:
        """Return `entities` with the fields that they lack assigned by the rule components."""
        if not (incomplete := [e for e in entities if not (e.assertion and e.experiencer)]):
            return entities
        # For speed, the rules see only the sentences from the first to the last such entity.
        text = document.text
        find_sections, assign_assertions, assign_attributes = self._components
        start = text.rfind("。", 0, incomplete[0].start) + 1
        end = text.find("。", max(entity.end for entity in incomplete)) + 1 or len(text)
        whole = document
        if not document.predicted or not any(e.experiencer for e in document.entities):
            find_sections([whole := Document(text)])
        excerpt = Document(text[start:end])
        excerpt.sections = [
            Section(max(section.start - start, 0), min(section.end, end) - start, section.name)
            for section in whole.sections
            if section.start < end and section.end > start
        ]
        # The entities near them delimit lists and scopes.
        covered = {offset for entity in incomplete for offset in range(entity.start, entity.end)}
        near = {x for e in incomplete for x in range(e.start - CONTEXT_LENGTH, e.end + 2)}
        context = [
            entity
            for entity in document.entities
            if entity.start in near
            and start <= entity.start < entity.end <= end
            and covered.isdisjoint(range(entity.start, entity.end))
        ]
        copies = {
            e.span: Entity(e.start - start, e.end - start, e.label) for e in (*incomplete, *context)
        }
        excerpt.entities = sorted(copies.values(), key=attrgetter("span"))
        assign_assertions([excerpt])
        assign_attributes([excerpt])
        for entity in incomplete:
            copy = copies[entity.span]
            copy.start, copy.end = entity.start, entity.end
            # Version 0.1 wrote an assertion, but no experiencer or attributes.
            copy.assertion = entity.assertion or copy.assertion
            copy.attributes = entity.attributes or copy.attributes
        return [e if e.assertion and e.experiencer else copies[e.span] for e in entities]


def _is_letter(character: str) -> bool:
    return "a" <= character <= "z"


def _get_status(text: str, entity: Entity, kind: EntityKind) -> str | None:
    """Return what `entity` says about the patient, or None for a drug's name used as a test."""
    if entity.experiencer == "family":
        return "family"
    if kind is EntityKind.DRUG:
        if "value" in (entity.attributes or ()):
            return None
        if _ALLERGY.match(text, entity.end):
            return "allergy"
        is_stopped = _STOPPED_BEFORE.search(text, max(entity.start - 32, 0), entity.start)
        if is_stopped or _STOPPED_AFTER.match(text, entity.end):
            return "stopped"
    return _STATUSES.get(entity.assertion or "", entity.assertion)
