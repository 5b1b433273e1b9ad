"""What a model of transformers is, as far as its inputs go."""

from dataclasses import replace
from enum import Enum
from typing import Any

from transformers import PreTrainedModel

from .._batches import BatchForm
from ._classes import Names

# Tests show that a mask and positions keep documents apart in these. Others let a convolution reach across documents,
# cannot take a ready mask, or lose their causal one.
SEPARABLE = ("albert", "bert", "camembert", "distilbert", "electra", "modernbert", "roberta", "xlm-roberta")


class Head(Enum):
    """What a model predicts. The values are how the names of such classes end."""

    TEXT_CLASSES = ("ForSequenceClassification",)
    TOKEN_CLASSES = ("ForTokenClassification",)
    TOKENS = ("ForMaskedLM", "ForCausalLM", "LMHeadModel")
    ANSWERS = ("ForQuestionAnswering", "ForQuestionAnsweringSimple")
    OTHER = ()

    @classmethod
    def of(cls, model: Any) -> "Head":
        kinds = [kind.__name__ for kind in type(model).__mro__] if isinstance(model, PreTrainedModel) else []
        return next((head for kind in kinds for head in cls if kind.endswith(head.value)), cls.OTHER)


def unwrapped(model: Any) -> Any:
    """The model inside what `torch.compile` and PEFT put around it."""
    model = getattr(model, "_orig_mod", model)
    return model.get_base_model() if hasattr(model, "get_base_model") else model


def backbone(model: Any) -> Any:
    """The outermost model of transformers in a module. None if there is none."""
    return next((module for module in model.modules() if isinstance(module, PreTrainedModel)), None)


def has_loaded_weights(model: Any) -> bool:
    """False for a model that was made from a config. `from_pretrained` leaves this attribute behind."""
    return any(hasattr(module, "_weight_conversions") for module in model.modules())


def embedded_ids(model: Any) -> int | None:
    """How many token ids the model can look up. None if it does not tell."""
    try:
        return int(backbone(model).get_input_embeddings().num_embeddings)
    except (AttributeError, NotImplementedError):
        return None


def first_position(model: Any) -> int | None:
    """None for a model that does not tell. RoBERTa and its kin count on from the padding id."""
    embeddings = getattr(getattr(model, "base_model", None), "embeddings", None)
    if embeddings is None:
        return None
    padding = getattr(getattr(embeddings, "position_embeddings", None), "padding_idx", None)
    return 0 if padding is None else int(padding) + 1


def longest_row(model: Any) -> int | None:
    """The tokens for which the model has positions. None if there is no limit, or none that it tells."""
    if not isinstance(model, PreTrainedModel):
        return None
    positions = getattr(model.config, "max_position_embeddings", None) or 0
    # DeBERTa states a number even where it knows only distances, and XLNet states -1.
    if positions <= 0 or not getattr(model.config, "position_biased_input", True):
        return None
    return int(positions) - (first_position(model) or 0)


def class_names(model: Any) -> Names | None:
    """The name of each output. None unless it is a classifier."""
    if Head.of(model) not in (Head.TEXT_CLASSES, Head.TOKEN_CLASSES):
        return None
    return [str(name) for _, name in sorted(model.config.id2label.items(), key=lambda item: int(item[0]))]


def name_classes(model: Any, names: Names) -> None:
    model.config.id2label = dict(enumerate(names))
    model.config.label2id = {name: id for id, name in enumerate(names)}


def batch_form(model: Any, asked: BatchForm) -> BatchForm:
    """Keeps documents apart in the way that the model's attention understands."""
    form = replace(asked, as_int64=True)
    config = getattr(model, "config", None)
    if not form.separate_documents or config is None:
        return form
    if config.model_type not in SEPARABLE or getattr(config, "is_decoder", False):
        known = ", ".join(SEPARABLE)
        raise ValueError(f"separate_documents works with the encoders {known}; leave it out for this model")
    has_windows = "sliding_attention" in (getattr(config, "layer_types", None) or ())
    window = config.sliding_window if has_windows else None
    if form.sliding_window not in (None, window):
        raise ValueError(f"the Loader has sliding_window={form.sliding_window} and the model {window}; leave it out")
    uses_flash = "flash" in str(config._attn_implementation)
    if uses_flash:
        return replace(form, separate_documents="flat", sliding_window=None)
    if not form.has_mask:
        raise ValueError('separate_documents="flat" needs a model with flash attention; pass True')
    return replace(form, sliding_window=window)
