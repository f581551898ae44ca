"""Loading and saving an encoder checkpoint, with attention over packed batches."""

import inspect
import json
import os
import pickle
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from kgner.errors import KgnerError
from kgner.model.network.dropout import use_fast_dropout
from kgner.model.network.layout import PackedBatchLayout
from kgner.pretrained.hub import OFFLINE_ADVICE, load_cached_or_download

ATTENTION_IMPLEMENTATION = "kgner_packed"
# The model types whose layers run on packed batches, and whose tokenizer is BERT's.
PACKED_MODEL_TYPES = ("bert", "albert", "electra", "ernie")


def register_packed_attention() -> None:
    from transformers import AttentionInterface

    AttentionInterface.register(ATTENTION_IMPLEMENTATION, _forward_attention)


def load_checkpoint(name: str) -> Any:
    from transformers import MODEL_MAPPING, AutoModel

    register_packed_attention()
    # Otherwise transformers asks the hub to convert a .bin checkpoint, in a background thread.
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
    with _silence_transformers(), _report_load_errors(name):
        config = _load_encoder_config(name)
        if getattr(config, "is_encoder_decoder", False) or type(config) not in MODEL_MAPPING:
            raise KgnerError(f"{name} has model type {config.model_type}, which is not an encoder.")
        options: dict[str, Any] = {}
        model_class: Any = MODEL_MAPPING[type(config)]
        if "add_pooling_layer" in inspect.signature(model_class).parameters:
            options["add_pooling_layer"] = False
        if config.model_type in PACKED_MODEL_TYPES:
            options["attn_implementation"] = ATTENTION_IMPLEMENTATION
        model, loading_info = load_cached_or_download(
            AutoModel.from_pretrained,
            name,
            config=config,
            trust_remote_code=False,
            **options,
            dtype=torch.float32,
            output_loading_info=True,
            use_kernels=False,  # By default, moving to a GPU downloads kernels from the hub.
        )
    if missing_keys := [key for key in loading_info["missing_keys"] if "pooler" not in key]:
        raise KgnerError(f"The encoder {name} lacks weights such as {min(missing_keys)}.")
    use_fast_dropout(model)
    return model


def load_vocabulary(name: str) -> dict[str, int]:
    """Return the token ids, with the special tokens also under BERT's names."""
    with _silence_transformers(), _report_load_errors(name):
        config = _load_encoder_config(name)
        return load_cached_or_download(_load_chinese_vocabulary, name, config=config)


def save_checkpoint(model: Any, directory: Path) -> None:
    with _silence_transformers():
        model.save_pretrained(directory)
    for weights in directory.glob("model*.safetensors"):  # safetensors writes mode 0600.
        shutil.copymode(directory / "config.json", weights)


def _load_encoder_config(name: str) -> Any:
    """Load the config of `name`. Older checkpoints use another file name, or omit `model_type`."""
    from transformers import AutoConfig

    for file_name in ("config.json", "bert_config.json", "albert_config.json"):
        if (file := Path(name, file_name)).is_file():
            keys = json.loads(file.read_bytes())
            if file_name == "config.json" and "model_type" in keys:
                break
            default_type = "albert" if "num_hidden_groups" in keys else "bert"
            return AutoConfig.for_model(**{"model_type": default_type} | keys)
    return load_cached_or_download(AutoConfig.from_pretrained, name, trust_remote_code=False)


def _load_chinese_vocabulary(name: str, config: Any, **options: Any) -> dict[str, int]:
    from transformers import AutoTokenizer, BertTokenizer

    # Chinese checkpoints of most model types have BERT's vocab.txt.
    classes: list[Any] = [] if config.model_type in PACKED_MODEL_TYPES else [AutoTokenizer]
    for tokenizer_class in (*classes, BertTokenizer):
        try:
            tokenizer = tokenizer_class.from_pretrained(name, trust_remote_code=False, **options)
        except (ImportError, OSError, TypeError, ValueError):
            if tokenizer_class is BertTokenizer:
                raise
            continue
        ids = tokenizer.unk_token_id, tokenizer.cls_token_id, tokenizer.sep_token_id
        vocabulary = tokenizer.get_vocab()
        if None not in ids and any("一" <= token <= "鿿" for token in vocabulary):
            return vocabulary | dict(zip(("[UNK]", "[CLS]", "[SEP]"), ids, strict=True))
    raise FileNotFoundError("It has no vocab.txt with Chinese characters.")


def _forward_attention(
    _: nn.Module, *inputs: Tensor, layout: PackedBatchLayout, **__: Any
) -> tuple[Tensor, None]:
    """Implement transformers' attention interface for inputs [1, heads, N + padding, D].

    The scale is 1 / sqrt(D). Attention dropout is omitted for speed.
    """
    packed = (layout.remove_padding(x.transpose(1, 2).squeeze(0)) for x in inputs[:3])
    return layout.pad_to_multiple(layout.attend(*packed))[None], None


@contextmanager
def _report_load_errors(name: str) -> Iterator[None]:
    try:
        yield
    except (SafetensorError, pickle.UnpicklingError, RuntimeError) as error:
        raise KgnerError(f"The weights in {name} are damaged. Copy the directory again.") from error
    except (OSError, ValueError) as error:
        reason = str(error).splitlines()[0]
        raise KgnerError(f"Cannot load the encoder {name}: {reason} {OFFLINE_ADVICE}") from error


@contextmanager
def _silence_transformers() -> Iterator[None]:
    from transformers.utils import logging

    verbosity, had_progress_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_progress_bars:
            logging.enable_progress_bar()
