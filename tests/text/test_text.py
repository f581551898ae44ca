import random
from itertools import pairwise

from kgner.text.matching import TermMatcher
from kgner.text.normalization import CODE_POINTS, get_default_normalizer, to_code_points
from kgner.text.vocabulary import END_MARK, START_MARK, UNKNOWN, Vocabulary
from kgner.text.windows import get_overlap, split_into_windows


def test_normalization_preserves_length_and_produces_no_special_token():
    everything = "".join(map(chr, range(CODE_POINTS)))
    normalized = get_default_normalizer()(everything)
    assert len(normalized) == CODE_POINTS
    assert START_MARK not in normalized and END_MARK not in normalized
    assert get_default_normalizer()(normalized) == normalized


def test_normalization_unifies_case_width_quotes_spaces_and_traditional_forms():
    assert get_default_normalizer()("ＣＴ示“髖關節”\u3000Ⅱ度İ") == 'ct示"髋关节" ⅱ度İ'
    assert get_default_normalizer()("由於體徵顯著") == "由于体征显著"


def test_vocabulary_maps_known_and_unknown_characters():
    assert Vocabulary("肝𬌗").get_ids(to_code_points("𬌗肝髌")).tolist() == [4, 3, UNKNOWN]


def test_terms_match_in_code_points_and_not_inside_latin_words():
    matcher = TermMatcher(["ct", "龋齿", "齿"])
    found = matcher.find_words("𬌗龋齿doctor ct2")
    assert sorted(found.tolist()) == [[0, 10, 12], [1, 1, 3], [2, 2, 3]]


def test_each_short_span_is_assigned_to_exactly_one_window():
    for seed in range(40):
        rng = random.Random(seed)
        size = rng.randrange(16, 60)
        text = "".join(rng.choices("无。", weights=[40, seed % 3], k=rng.randrange(1, 200)))
        windows = list(split_into_windows(text, size))
        assert (windows[0].start, windows[-1].end) == (0, len(text))
        assert all(a.end - a.after == b.start for a, b in pairwise(windows))
        assert all(0 < window.end - window.start <= size for window in windows)
        for start in range(len(text)):
            for end in range(start + 1, min(start + get_overlap(size) - 2, len(text)) + 1):
                owners = [
                    w
                    for w in windows
                    if w.start <= start < end <= w.end and w.owns_span(start, end)
                ]
                assert len(owners) == 1 or (not owners and "。" in text[start : end - 1])
