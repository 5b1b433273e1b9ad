//! The classes of transformers 5.27. `udf/python/tests/test_classes.py` holds each against transformers itself.

use super::ClassTemplate::{Fallback, OfFile, Own, WithLanguage};
use super::OlderFiles::{Lines, Merges, Residues, SentencePiece};
use super::PieceOrder::{self, AsStored};
use super::{Family, OlderFiles, Slots, recipes};

const LIKE_BERT: Slots = ["cls $A sep", "cls $A sep $B:1 sep:1"];
const LIKE_ROBERTA: Slots = ["cls $A sep", "cls $A sep sep $B sep"];
const LIKE_XLM_R: Slots = ["bos $A eos", "bos $A eos eos $B eos"];
const LIKE_T5: Slots = ["$A eos", "$A eos $B eos"];
const LANGUAGE_FIRST: Slots = ["lang $A eos", "lang $A $B eos"];
pub const LANGUAGE_LAST: Slots = ["$A eos lang", "$A $B eos lang"];

const FAIRSEQ_TOKENS: &str = "bos=<s> eos=</s> cls=<s> sep=</s> unk=<unk> pad=<pad> mask=<mask>";
const ALBERT_TOKENS: &str =
    "bos=[CLS] eos=[SEP] cls=[CLS] sep=[SEP] unk=<unk> pad=<pad> mask=[MASK]";
const DEBERTA_TOKENS: &str =
    "bos=[CLS] eos=[SEP] cls=[CLS] sep=[SEP] unk=[UNK] pad=[PAD] mask=[MASK]";
const QWEN_TOKENS: &str = "eos=<|endoftext|> unk=<|endoftext|> pad=<|endoftext|>";

const BERT: Family = Family {
    names: "Bert ConvBert DistilBert DPRContextEncoder DPRQuestionEncoder DPRReader Electra LayoutLM Lxmert MobileBert \
            RetriBert SqueezeBert",
    model_types: "align bark bert blip bros chinese_clip convbert distilbert dpr electra ernie flava git grounding-dino \
                  layoutlm lxmert megatron-bert mm-grounding-dino mobilebert nezha nomic_bert qdqbert realm retribert \
                  squeezebert tvp vilt visual_bert",
    algorithm: "WordPiece",
    older_files: Lines,
    recipe: None,
    tokens: "cls=[CLS] sep=[SEP] unk=[UNK] pad=[PAD] mask=[MASK]",
    template: Own(LIKE_BERT),
    trims_offsets: false,
    strips_before_mask: false,
    pads_left: false,
    runs_in_python: false,
};

pub const GPT_2: Family = Family {
    names: "GPT2 CodeGen",
    model_types: "blip-2 codegen dbrx emu3 gpt2 gpt_neo gptj hyperclovax_vision_v2 instructblip jais2 opt phi starcoder2",
    algorithm: "BPE",
    older_files: Merges(""),
    recipe: Some(recipes::gpt_2),
    tokens: "bos=<|endoftext|> eos=<|endoftext|> unk=<|endoftext|>",
    template: OfFile,
    ..BERT
};

pub const ROBERTA: Family = Family {
    names: "Roberta Bart LED Longformer Mvp",
    model_types: "bart bridgetower clap data2vec-text florence2 ibert led lilt longformer mega mra mvp roberta \
                  roberta-prelayernorm",
    tokens: FAIRSEQ_TOKENS,
    template: Own(LIKE_ROBERTA),
    trims_offsets: true,
    ..GPT_2
};

const T5: Family = Family {
    names: "T5",
    model_types: "mt5 musicgen musicgen_melody switch_transformers t5",
    algorithm: "Unigram",
    older_files: SentencePiece(PieceOrder::T5),
    recipe: Some(recipes::t5),
    tokens: "eos=</s> unk=<unk> pad=<pad>",
    template: Own(LIKE_T5),
    ..BERT
};

const ALBERT: Family = Family {
    names: "Albert",
    model_types: "albert yoso",
    older_files: SentencePiece(AsStored),
    recipe: Some(recipes::albert),
    tokens: ALBERT_TOKENS,
    template: Fallback(LIKE_BERT),
    ..T5
};

const XLM_R: Family = Family {
    names: "XLMRoberta",
    model_types: "gte jina_embeddings_v3 metaclip_2 trocr xlm-roberta xmod",
    older_files: SentencePiece(PieceOrder::Fairseq),
    recipe: Some(recipes::xlm_r),
    tokens: FAIRSEQ_TOKENS,
    template: Own(LIKE_XLM_R),
    ..T5
};

const MBART: Family = Family {
    names: "MBart",
    model_types: "mbart",
    older_files: OlderFiles::None,
    recipe: Some(recipes::mbart),
    template: WithLanguage(LANGUAGE_LAST, "en_XX"),
    strips_before_mask: true,
    ..XLM_R
};

const LLAMA: Family = Family {
    names: "Llama",
    model_types: "idefics idefics2",
    older_files: SentencePiece(AsStored),
    recipe: Some(recipes::llama),
    tokens: "bos=<s> eos=</s> unk=<unk>",
    pads_left: true,
    ..GPT_2
};

const GEMMA: Family = Family {
    names: "Gemma",
    model_types: "gemma gemma2 gemma3 gemma3_text gemma3n gemma3n_text recurrent_gemma shieldgemma2 t5gemma",
    older_files: OlderFiles::None,
    recipe: Some(recipes::gemma),
    tokens: "bos=<bos> eos=<eos> unk=<unk> pad=<pad> mask=<mask>",
    ..LLAMA
};

#[rustfmt::skip]
pub(super) static FAMILIES: &[Family] = &[
    BERT,
    Family {
        names: "MPNet", model_types: "mpnet", older_files: OlderFiles::None, template: Own(LIKE_ROBERTA), trims_offsets: true,
        tokens: "bos=<s> eos=</s> cls=<s> sep=</s> unk=[UNK] pad=<pad> mask=<mask>", ..BERT
    },
    Family {
        names: "Esm", model_types: "esm", algorithm: "WordLevel", older_files: Residues,
        tokens: "cls=<cls> eos=<eos> unk=<unk> pad=<pad> mask=<mask>",
        template: Own(["cls $A eos", "cls $A eos $B:1 eos:1"]), runs_in_python: true, ..BERT
    },

    GPT_2,
    ROBERTA,
    Family {
        names: "Deberta", model_types: "deberta", tokens: DEBERTA_TOKENS, template: Fallback(LIKE_ROBERTA), ..GPT_2
    },
    Family {
        names: "GPTNeoX", model_types: "falcon_mamba gpt_neox mamba mamba2 mpt olmo olmoe rwkv xlstm",
        older_files: OlderFiles::None, recipe: Some(recipes::gpt_neox), template: Own(["$A", "$A $B:1"]),
        tokens: "bos=<|endoftext|> eos=<|endoftext|> unk=<|endoftext|> pad=<|padding|>", ..GPT_2
    },
    Family {
        names: "Cohere", model_types: "aya_vision cohere cohere2", recipe: Some(recipes::cohere), pads_left: true,
        tokens: "bos=<BOS_TOKEN> eos=<|END_OF_TURN_TOKEN|> unk=<UNK> pad=<PAD> cls=<CLS> sep=<SEP> mask=<MASK_TOKEN>",
        ..GPT_2
    },
    Family {
        names: "Qwen2", recipe: Some(recipes::qwen_2), tokens: QWEN_TOKENS,
        model_types: "colqwen2 internvl qwen2 qwen2_5_omni qwen2_5_vl qwen2_audio qwen2_moe qwen2_vl qwen3 qwen3_moe \
                      qwen3_next qwen3_omni_moe qwen3_vl qwen3_vl_moe",
        ..GPT_2
    },
    Family {
        names: "Qwen3_5", recipe: Some(recipes::qwen_3_5), tokens: QWEN_TOKENS,
        model_types: "qwen3_5 qwen3_5_moe qwen3_5_moe_text qwen3_5_text qwen4 qwen4_exp qwen4_moe qwen4_moe_text qwen4_text",
        ..GPT_2
    },
    Family {
        names: "CLIP", older_files: Merges("</w>"), recipe: Some(recipes::clip), template: Own(LIKE_XLM_R),
        model_types: "aimv2 clip clipseg groupvit omdet-turbo oneformer owlv2 owlvit sam3 sam3_video xclip",
        tokens: "bos=<|startoftext|> eos=<|endoftext|> unk=<|endoftext|> pad=<|endoftext|>", ..GPT_2
    },
    Family {
        names: "OpenAIGPT", model_types: "openai-gpt", older_files: Merges("</w>"), recipe: Some(recipes::gpt_1),
        tokens: "unk=<unk>", ..GPT_2
    },
    Family {
        names: "Herbert", model_types: "herbert", older_files: Merges("</w>"), recipe: Some(recipes::herbert),
        tokens: "cls=<s> sep=</s> unk=<unk> pad=<pad> mask=<mask>", template: Own(LIKE_BERT), ..GPT_2
    },

    T5,
    ALBERT,
    XLM_R,
    Family {
        names: "Camembert", model_types: "camembert", older_files: SentencePiece(PieceOrder::Camembert),
        strips_before_mask: true, ..XLM_R
    },
    Family {
        names: "DebertaV2", model_types: "deberta-v2", recipe: Some(recipes::deberta_v2), tokens: DEBERTA_TOKENS,
        template: Own(LIKE_BERT), ..ALBERT
    },
    Family { names: "RemBert", model_types: "rembert", recipe: Some(recipes::rembert), template: Own(LIKE_BERT), ..ALBERT },
    Family {
        names: "BigBird", model_types: "big_bird", recipe: Some(recipes::big_bird), template: Own(LIKE_BERT),
        tokens: "bos=<s> eos=</s> cls=[CLS] sep=[SEP] unk=<unk> pad=<pad> mask=[MASK]", strips_before_mask: true, ..ALBERT
    },
    Family {
        names: "XLNet", model_types: "xlnet", recipe: Some(recipes::xlnet), strips_before_mask: true, pads_left: true,
        tokens: "bos=<s> eos=</s> cls=<cls> sep=<sep> unk=<unk> pad=<pad> mask=<mask>",
        template: Own(["$A sep cls:2", "$A sep $B:1 sep:1 cls:2"]), ..ALBERT
    },
    Family {
        names: "Siglip", model_types: "siglip", older_files: SentencePiece(AsStored), recipe: Some(recipes::siglip),
        tokens: "eos=</s> unk=<unk> pad=</s>", runs_in_python: true, ..T5
    },
    Family {
        names: "Pegasus", model_types: "pegasus", older_files: OlderFiles::None, recipe: Some(recipes::pegasus),
        template: Own(["$A eos", "$A $B eos"]), ..T5
    },
    Family {
        names: "XGLM", model_types: "xglm", older_files: OlderFiles::None, recipe: Some(recipes::xglm),
        tokens: "bos=<s> eos=</s> cls=<s> sep=</s> unk=<unk> pad=<pad>",
        template: Own(["eos $A", "eos $A eos eos $B"]), ..T5
    },
    Family { names: "Barthez", model_types: "barthez", recipe: Some(recipes::barthez), template: OfFile, ..MBART },
    MBART,
    Family {
        names: "MBart50", model_types: "mbart50", recipe: Some(recipes::mbart_50),
        template: WithLanguage(LANGUAGE_FIRST, "en_XX"), ..MBART
    },
    Family {
        names: "Nllb", model_types: "nllb nllb-moe", algorithm: "BPE", recipe: Some(recipes::nllb),
        template: WithLanguage(LANGUAGE_FIRST, "eng_Latn"), ..MBART
    },

    LLAMA,
    Family {
        names: "CodeLlama", model_types: "code_llama", older_files: OlderFiles::None, recipe: Some(recipes::code_llama),
        template: Own(["bos $A", "bos $A bos:1 $B:1"]), ..LLAMA
    },
    GEMMA,
    Family {
        names: "Ergo", model_types: "ergo", recipe: Some(recipes::ergo), template: Own(["$A", "$A $B:1"]),
        tokens: "bos=<bos> eos=<ctrl100> unk=<unk> pad=<pad>", ..GEMMA
    },
    Family { names: "Siglip2", model_types: "siglip2", recipe: Some(recipes::siglip_2), ..GEMMA },
];

/// transformers runs their `tokenizer.json` as it stands, whatever class the files name.
pub(super) const GENERIC_MODEL_TYPES: &str = "arctic aria beam bigbird_pegasus canary chatlm cohere_asr ernie4_5 \
    ernie4_5_moe flex_olmo fuyu glm glm4 glm4_moe glm4_moe_lite glm4v glm4v_moe glm_image glmasr got_ocr2 gpt_bigcode \
    gradium_phonon_tts granite granitemoe granitemoehybrid granitemoeshared h2ovl_chat hyperclovax hyperclovax_vlm \
    internlm2 internlm3 iquestcoder jamba kimi_k25 kimi_linear kosmos-2 llava llava_next mimo_v2_flash minicpm3 \
    minicpm_ocr minicpmv minicpmv4_6 minicpmv4_7 minimax_m2 ministral ministral3 mistral mistral3 mistral_large4 mixtral \
    modernbert modernbert-decoder molmo molmo2 nemo_speechlm nemotron nvfp4 nystromformer olmo2 olmo3 olmo_hybrid omniasr \
    opencua openvla paddleocr_vl pegasus_x persimmon phi3 phi3_v phimoe pix2struct pixtral pocket_tts smolvlm stablelm \
    step3_vl umt5 vipllava voxtral voxtral_realtime xlm-roberta-xl";

/// These get their own family, whatever class the files name.
pub(super) const OVERRULING_MODEL_TYPES: &str =
    "hyperclovax_vision_v2 qwen2 qwen3_5 qwen3_5_moe qwen3_5_moe_text qwen4_exp siglip2";

/// Classes that split words with a program of their own.
pub(super) const WORD_SPLITTERS: [(&str, &str); 5] = [
    ("BertJapanese", "MeCab, Sudachi or Juman++"),
    ("Cpm", "Jieba"),
    ("Flaubert", "Moses"),
    ("RoFormer", "Jieba"),
    ("XLM", "Moses"),
];

pub(super) const OWN_PROGRAMS: &str = "Bartpho BertGeneration Bertweet BioGpt BlenderbotSmall ByT5 Canine Clvp CpmAnt CTRL \
    Dia FastSpeech2Conformer FSMT GPTNeoXJapanese GPTSw3 M2M100 Marian Mgpstr MyT5 Perceiver Phobert PLBart Pop2Piano \
    ProphetNet RoCBert Speech2Text SpeechT5 Tapas Vits Wav2Vec2CTC Wav2Vec2PhonemeCTC";
