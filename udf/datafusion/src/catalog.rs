//! The scalar functions: for each, its kernel and its documentation.

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType;
use wordpiece_arrow::frontend::Kernel;
use wordpiece_arrow::kernels::Input;

#[derive(Debug)]
pub(crate) struct FunctionSpec {
    /// Its name is the function's, without `wordpiece_` or `tokenizer_`.
    pub kernel: Kernel,
    pub description: &'static str,
    /// Each with its description. All but the first are optional.
    pub arguments: &'static [(&'static str, &'static str)],
    pub example: &'static str,
}

const TEXT: (&str, &str) = (
    "text",
    "A string, or a list of words that are already split.",
);
const PAIR: (&str, &str) = ("pair", "A second text.");
const LABELS: (&str, &str) = (
    "labels",
    "A list of integers, one for each word of the text.",
);

impl FunctionSpec {
    /// After the text come its pair, its labels, or both. Labels are known by their type.
    pub fn input<'a>(&self, arguments: &'a [ArrayRef]) -> Input<'a> {
        let input = Input::new(&arguments[0]);
        match &arguments[1..] {
            [pair, labels] => input.pair(pair).labels(labels),
            [labels] if self.arguments.contains(&LABELS) && is_list_of_integers(labels) => {
                input.labels(labels)
            }
            [pair] => input.pair(pair),
            _ => input,
        }
    }
}

fn is_list_of_integers(array: &ArrayRef) -> bool {
    match array.data_type() {
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            item.data_type().is_integer()
        }
        _ => false,
    }
}

pub(crate) static FUNCTIONS: [FunctionSpec; 9] = [
    FunctionSpec {
        kernel: Kernel::Encode,
        description: "Encodes a text as a struct of input_ids, attention_mask and token_type_ids. It truncates to the context size and does not pad.",
        arguments: &[TEXT, PAIR, LABELS],
        example: "SELECT wordpiece_encode('A red fox', {context_size: 8, padding: 'max_length'})",
    },
    FunctionSpec {
        kernel: Kernel::Ids,
        description: "The input_ids of wordpiece_encode alone.",
        arguments: &[TEXT, PAIR],
        example: "SELECT wordpiece_ids('A red fox')",
    },
    FunctionSpec {
        kernel: Kernel::Count,
        description: "The number of tokens in the whole text, without special tokens, padding or truncation.",
        arguments: &[TEXT, PAIR],
        example: "SELECT wordpiece_count('Sunflowers bloom')",
    },
    FunctionSpec {
        kernel: Kernel::Tokenize,
        description: "The subwords of the whole text, without special tokens unless asked.",
        arguments: &[TEXT, PAIR],
        example: "SELECT wordpiece_tokenize('Sunflowers bloom')",
    },
    FunctionSpec {
        kernel: Kernel::Words,
        description: "The words and punctuation marks of the text, with their case, without special tokens unless asked.",
        arguments: &[("text", "A string.")],
        example: "SELECT wordpiece_words('Sunflowers bloom!')",
    },
    FunctionSpec {
        kernel: Kernel::Windows,
        description: "Cuts a text into windows of the context size: a list of structs of window_index, text, char_start, char_end and the fields of wordpiece_encode.",
        arguments: &[TEXT, PAIR, LABELS],
        example: "SELECT unnest(wordpiece_windows('one two three four five', {context_size: 5, overlap: 1}))",
    },
    FunctionSpec {
        kernel: Kernel::Decode,
        description: "Joins ids back into text. It skips special tokens unless skip_special_tokens is false.",
        arguments: &[("ids", "A list of integers.")],
        example: "SELECT wordpiece_decode([101, 3103, 14156, 102])",
    },
    FunctionSpec {
        kernel: Kernel::TokenToId,
        description: "The id of a token, or the ids of a list of tokens. A token outside the vocabulary gives NULL.",
        arguments: &[("token", "A string, or a list of strings.")],
        example: "SELECT wordpiece_token_to_id('[CLS]')",
    },
    FunctionSpec {
        kernel: Kernel::IdToToken,
        description: "The token of an id, or the tokens of a list of ids. An id outside the vocabulary is an error.",
        arguments: &[("id", "An integer, or a list of integers.")],
        example: "SELECT wordpiece_id_to_token(101)",
    },
];
