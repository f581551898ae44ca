"""Train a model of your own, with kgner's graph layer and CRF, under transformers' Trainer.

The encoder is a tiny random BERT, and the bundled sample is synthetic.
"""

import tempfile

import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from transformers import BertConfig, BertModel, Trainer, TrainingArguments, set_seed

from kgner.model.decoding.spans import select_outermost_spans
from kgner.nn import CRF, GraphEmbedding
from kgner.sample import sample_corpus

train, test = sample_corpus()
types = sorted({entity.label for document in train for entity in document.entities})
TAGS = ["O", *(f"{role}-{name}" for name in types for role in "BI")]


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}
        self.bert = BertModel(BertConfig(vocab_size=4096, num_hidden_layers=1, **sizes))
        self.graph, self.crf = GraphEmbedding(["terms", "radical"]), CRF(TAGS)
        self.classifier = nn.Linear(32 + self.graph.output_dim, len(TAGS))

    def forward(self, code_points, labels):
        mask = code_points > 0
        hidden_states = self.bert(code_points % 4096, attention_mask=mask).last_hidden_state
        emissions = self.classifier(torch.cat([hidden_states, self.graph(code_points, mask)], 2))
        return {"loss": self.crf(emissions, labels, mask).mean(), "emissions": emissions}


def collate_batch(documents):
    code_points = [torch.tensor(list(map(ord, document.text))) for document in documents]
    code_points = pad_sequence(code_points, batch_first=True)
    labels = torch.zeros_like(code_points)
    for row, document in zip(labels, documents, strict=True):
        for start, end, name in select_outermost_spans(x.span for x in document.entities):
            row[start:end] = TAGS.index(f"I-{name}")
            row[start] = TAGS.index(f"B-{name}")
    return {"code_points": code_points, "labels": labels}


set_seed(0)
model = Tagger()
with tempfile.TemporaryDirectory() as directory:
    options = {"save_strategy": "no", "remove_unused_columns": False, "disable_tqdm": True}
    arguments = TrainingArguments(directory, learning_rate=0.02, use_cpu=True, **options)
    Trainer(model, arguments, data_collator=collate_batch, train_dataset=train).train()

batch = collate_batch(test)
mask = batch["code_points"] > 0
tags = model.crf.decode(model.eval()(**batch)["emissions"], mask)
print(f"Tag accuracy: {(tags == batch['labels'])[mask].float().mean():.3f}")
