"""Assertion rules compiled into an automaton and regular expressions."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ahocorasick_rs import AhoCorasick, MatchKind

from kgner.components.rule_files import Role, Rules
from kgner.components.vocabulary import load_graph_vocabulary
from kgner.text.patterns import build_alternation

# In order of precedence.
ASSERTIONS = ("conditional", "absent", "family", "possible")
CATEGORIES = (*ASSERTIONS, "historical")
# The categories whose scope is a clause. The scope of the others is a sentence.
CLAUSE_CATEGORIES = ("conditional", "absent", "possible")

# The keys whose phrases the automaton matches. The others are checked in a cue's context.
_AUTOMATON_KEYS = {
    *("before", "just_before", "after", "headings", "ends"),
    *("sentence_ends", "clause_ends", "false_cues", "predicates"),
}
_NEGATIVE_MODIFIER = re.compile("[无未].{1,3}?[性型]")  # 无痛性 in 无痛性血尿.

CueMatch = tuple[int, int, int]  # An index into `CueMatcher.cues`, a start and an end.


class Cue(NamedTuple):
    """The effects of one phrase. The tuples hold categories."""

    before: tuple[str, ...] = ()
    just_before: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    ends: tuple[str, ...] = ()
    heading: tuple[str, ...] | None = None
    ends_clause: bool = False
    ends_sentence: bool = False
    is_predicate: bool = False
    opens_bracket: bool = False
    closes_bracket: bool = False
    # The cue that a false cue starts with: 无 in 无尿, which applies in 无尿频.
    prefix: "Cue | None" = None


class CueMatcher:
    """The compiled `rule_sets`. A later rule set redefines the cues that it lists."""

    def __init__(self, rule_sets: Sequence[Rules]) -> None:
        self._rule_sets = rule_sets
        self.vocabulary = load_graph_vocabulary()
        self.phrases: defaultdict[Role, set[str]] = defaultdict(set)
        roles: dict[str, frozenset[Role]] = {}
        for rules in rule_sets:
            new_roles = defaultdict(set)
            for role, phrases in rules.items():
                if role[1] in _AUTOMATON_KEYS and not role[0].endswith("sections"):
                    for phrase in phrases:
                        new_roles[phrase].add(role)
                else:
                    self.phrases[role].update(phrases)
            roles |= {phrase: frozenset(role_set) for phrase, role_set in new_roles.items()}
        cue_by_roles = {role_set: _build_cue(role_set) for role_set in set(roles.values())}
        cues = {phrase: cue_by_roles[role_set] for phrase, role_set in roles.items()}
        cues |= {"(": Cue(opens_bracket=True), ")": Cue(closes_bracket=True)}
        self.cue_phrases = frozenset(cues)
        cues = dict.fromkeys(self._find_terms_with_cues(cues), Cue()) | cues
        for phrase, cue in cues.items():
            if len(phrase) > 1 and not any(cue) and (prefix := cues.get(phrase[0])):
                cues[phrase] = Cue(prefix=prefix) if "absent" in prefix.before else cue

        self.cues = list(cues.values())
        # Whether each cue has an effect while no scope is open.
        self.is_trigger = [
            bool(cue.before or cue.just_before or cue.after or cue.prefix)
            or cue.heading is not None
            for cue in self.cues
        ]
        self._automaton = AhoCorasick(list(cues), matchkind=MatchKind.LeftmostLongest)
        self._compile_patterns(cues)

    def __reduce__(self) -> tuple[type, tuple[Sequence[Rules]]]:
        return CueMatcher, (self._rule_sets,)

    def find_cues(self, text: str) -> list[CueMatch]:
        """Return the leftmost-longest matches in normalized `text`."""
        return self._automaton.find_matches_as_indexes(text)

    def _find_terms_with_cues(self, cues: dict[str, Cue]) -> Iterator[str]:
        """Yield the graph's terms in which a cue is part of the name, as 无 is in 无力."""
        phrases = [
            phrase
            for phrase, cue in cues.items()
            if {*cue.before, *cue.just_before, *cue.ends} - {"historical", "conditional"}
        ]
        automaton = AhoCorasick(phrases, matchkind=MatchKind.LeftmostLongest)
        text = "\0".join(["", *self.vocabulary.terms, ""])
        for index, start, end in automaton.find_matches_as_indexes(text):
            head, tail = (
                text[text.rfind("\0", 0, start) + 1 : start],
                text[end : text.find("\0", end)],
            )
            is_denial = "absent" in cues[phrases[index]].before
            # 夏天无 would mask the cue in 夏天无发热, and 干咳无痰 does deny 痰.
            if not (is_denial and (not tail or head in self.vocabulary.findings)):
                yield head + phrases[index] + tail
            if modifier := _NEGATIVE_MODIFIER.match(phrases[index] + tail):
                yield modifier[0]

    def _compile_patterns(self, cues: dict[str, Cue]) -> None:
        def join_phrases(table: str, key: str) -> str:
            return build_alternation(self.phrases[table, key])

        def select_phrases(*fields: str) -> Iterable[str]:
            return (p for p, cue in cues.items() if any(getattr(cue, field) for field in fields))

        separator = build_alternation(select_phrases("ends_clause", "ends_sentence"))
        self.separator = re.compile(rf"{separator}|\Z")
        self.sentence_end = re.compile(rf"{build_alternation(select_phrases('ends_sentence'))}|\Z")
        self.clause_end = re.compile(rf"[\")]{{0,2}}(?:{separator}|\Z)")
        self.fillers = re.compile(f"{join_phrases('scope', 'fillers')}*+")
        self.joiner = re.compile(join_phrases("absent", "joiners"))
        self.list_end = re.compile(join_phrases("scope", "list_ends"))
        self.list_ends = tuple(filter(None, self.phrases["scope", "list_ends"]))
        self.list_stops = tuple(self.phrases["scope", "list_stops"])
        self.predicates = tuple(select_phrases("is_predicate"))
        self.prepositions = tuple(self.phrases["family", "prepositions"])
        self.relatives = tuple(p for p, cue in cues.items() if "family" in cue.before)
        self.relative_verb = re.compile(
            build_alternation(
                self.phrases["family", "informant_verbs"] | self.phrases["family", "health_verbs"]
            )
        )
        self.onset = re.compile(join_phrases("historical", "onsets"))
        self.ongoing = re.compile(join_phrases("historical", "ongoing"))
        self.recurrence = re.compile(join_phrases("historical", "recurrences"))
        self.resolved = re.compile(join_phrases("historical", "resolved"))
        self.answers = {
            answer: assertion
            for assertion in ("present", "absent", "possible")
            for answer in self.phrases[assertion, "answers"]
        }
        self.answer = build_alternation(self.answers)


def _build_cue(roles: frozenset[Role]) -> Cue:
    def get_categories(key: str) -> tuple[str, ...]:
        return tuple(category for category in CATEGORIES if (category, key) in roles)

    is_heading = any(key == "headings" for _, key in roles)
    return Cue(
        before=get_categories("before"),
        just_before=get_categories("just_before"),
        after=get_categories("after"),
        ends=get_categories("ends") + (CLAUSE_CATEGORIES if ("scope", "ends") in roles else ()),
        heading=get_categories("headings") if is_heading else None,
        ends_clause=("scope", "clause_ends") in roles,
        ends_sentence=is_heading or ("scope", "sentence_ends") in roles,
        is_predicate=("scope", "predicates") in roles,
    )
