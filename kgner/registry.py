"""The names that a Config can use, built-in or registered by a user's module."""

import difflib
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

from kgner.errors import KgnerError


class _Entry(NamedTuple):
    value: Any
    module: str  # The module that registered it.


class Registry:
    """Values by name. A "module:attribute" string is imported when it is first looked up."""

    def __init__(self, key: str, reserved_names: Iterable[str] = ()) -> None:
        self.key, self._reserved_names = key, frozenset(reserved_names)
        self._entries: dict[str, _Entry] = {}

    def register(self, name: str, value: Any = None) -> Callable[[Any], Any]:
        """Register `value` as `name`. Without `value`, return a class decorator that does so."""
        if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][\w-]*", name, re.ASCII):
            raise KgnerError(f"`name` must be ASCII letters, digits, _ and -, got {name!r}.")
        if name in self._reserved_names or (name in self and not self.get_plugin(name)):
            raise KgnerError(f"kgner uses the {self.key} name {name!r}. Choose another `name`.")
        module = sys._getframe(1).f_globals["__name__"]

        def add_entry(value: Any) -> Any:
            self._entries[name] = _Entry(value, module)
            return value

        if value is not None:
            add_entry(value)
        return add_entry

    def get_plugin(self, name: str) -> str | None:
        """Return the user's module that registered `name`, or None for any other name."""
        entry = self._entries.get(name)
        return entry.module if entry and entry.module != __name__ else None

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise KgnerError(self.format_unknown_name(name))
        value = self._entries[name].value
        return resolve_name(value) if isinstance(value, str) else value

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def format_unknown_name(self, name: str) -> str:
        return (
            f"The {self.key} {name!r} is not registered.{suggest_choice(name, self)} There are: "
            f"{', '.join(self)}. For another, import the module that registers it, or pass that "
            "module to --plugin."
        )


def suggest_choice(word: str, choices: Iterable[str]) -> str:
    """Return a suggestion of the closest of `choices` to `word`, or an empty string."""
    suggestion = difflib.get_close_matches(word.lower(), list(choices), n=1)
    return f" Did you mean {suggestion[0]!r}?" if suggestion else ""


def import_plugin(plugin: str) -> None:
    """Import `plugin`, a module name or the path of a .py file."""
    path = Path(plugin)
    if path.suffix != ".py":
        try:
            import_module(plugin)
        except (ModuleNotFoundError, TypeError, ValueError) as error:
            raise KgnerError(
                f"Cannot import the plugin {plugin!r}: {error}. Give a module or a .py file."
            ) from error
        return
    if not path.is_file():
        raise KgnerError(f"The plugin {plugin} does not exist.")
    sys.path.append(str(path.resolve().parent))  # Worker processes inherit sys.path.
    import_plugin(path.stem)
    if not path.samefile(getattr(sys.modules[path.stem], "__file__", None) or path.parent):
        raise KgnerError(f"Another module is named {path.stem}. Rename the plugin {plugin}.")


# The reserved names are the network's other inputs.
knowledge_sources = Registry(
    "knowledge source", ["descriptions", "input_ids", "hidden_states", "term_spans", "all"]
)
fusions = Registry("fusion")
context_layers = Registry("context layer")
heads = Registry("head")
presets = Registry("preset")  # Each is a dict of config keys, or the Path of a TOML file.

_CHARACTERS, _LEXICON = "kgner.model.knowledge.characters", "kgner.model.knowledge.lexicon"
knowledge_sources.register("graph", f"{_CHARACTERS}:GraphVectorTable")
knowledge_sources.register("radical", f"{_CHARACTERS}:RadicalTable")
knowledge_sources.register("pinyin", f"{_CHARACTERS}:PinyinTable")
knowledge_sources.register("structure", f"{_CHARACTERS}:StructureTable")
knowledge_sources.register("strokes", f"{_CHARACTERS}:StrokesTable")
knowledge_sources.register("components", f"{_CHARACTERS}:ComponentTable")
knowledge_sources.register("terms", f"{_LEXICON}:TermMatchFeaturizer")
knowledge_sources.register("affixes", f"{_LEXICON}:AffixFeaturizer")
knowledge_sources.register("softlexicon", f"{_LEXICON}:SoftLexicon")
knowledge_sources.register("typos", "kgner.model.knowledge.typos:TypoFeaturizer")
knowledge_sources.register("term_vectors", f"{_LEXICON}:TermVectorFeaturizer")
knowledge_sources.register("static_vectors", f"{_LEXICON}:StaticVectorFeaturizer")
fusions.register("before", "kgner.model.network.fusion:PrependFusion")
fusions.register("after", "kgner.model.network.fusion:AppendFusion")
fusions.register("gated", "kgner.model.network.fusion:GatedFusion")
context_layers.register("bilstm", "kgner.model.network.context:BiLSTM")
context_layers.register("attention", "kgner.model.network.context:MultiHeadAttention")
context_layers.register("conv", "kgner.model.network.context:Convolution")
heads.register("softmax", "kgner.model.network.tag_heads:SoftmaxHead")
heads.register("crf", "kgner.model.network.tag_heads:CRFHead")
heads.register("span", "kgner.model.network.span_heads:SpanHead")
heads.register("span-attention", "kgner.model.network.span_heads:AttentionSpanHead")
for _path in sorted(Path(__file__).parent.glob("model/presets/*.toml")):
    presets.register(_path.stem, _path)
