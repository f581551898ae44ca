"""The bundled sample of rehabilitation and clinical sentences.

The sentences are synthetic and model-labelled: a language model wrote and labelled them, and they
describe no real patient. They show the path from training to tagging. A score on them says nothing
about accuracy on real records, and they are not medical advice.

The types are 身体, 疾病, 症状, 检查, 治疗 and 药物. Negated mentions are labelled too. A body part
of two or more characters that leads a longer mention is nested in it, as in 膝关节骨关节炎, unless
the whole is one fixed name, such as 颈椎病 or 跟腱反射.
"""

from pathlib import Path

from kgner.document import Document
from kgner.io import read_corpus

SENTENCES = Path(__file__).with_name("sentences.txt")
_TEST_INTERVAL = 6


def sample_corpus() -> tuple[list[Document], list[Document]]:
    """Return the training and test documents. Every sixth sentence is a test document."""
    documents = read_corpus(SENTENCES)
    train = [document for number, document in enumerate(documents, 1) if number % _TEST_INTERVAL]
    return train, documents[_TEST_INTERVAL - 1 :: _TEST_INTERVAL]
