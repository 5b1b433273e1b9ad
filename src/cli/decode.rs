//! `wordpiece decode`

use std::io::IsTerminal;

use clap::Args;

use super::display::print;
use super::tokenize::read_stdin;
use super::tokenizer::TokenizerFlags;
use crate::error::{Error, Result};
use crate::terminal::printable;

/// Turn ids back into text
#[derive(Args, Debug)]
pub(super) struct Decode {
    /// Ids, apart or as a list such as "[101, 7592]"; without any, each line of standard input
    #[arg(value_name = "ID", allow_negative_numbers = true)]
    ids: Vec<String>,
    /// Show special tokens, such as [CLS]
    #[arg(long)]
    keep_special_tokens: bool,
    #[command(flatten)]
    tokenizer: TokenizerFlags,
}

impl Decode {
    pub fn run(&self) -> Result<()> {
        let tokenizer = self.tokenizer.load()?;
        let parse = |word: &str| {
            let id = word
                .parse()
                .map_err(|_| Error::usage(format!("{word:?} is not an id")))?;
            tokenizer.token_of(id).map(|_| id as u32)
        };
        let lines = if self.ids.is_empty() {
            read_stdin()?
        } else {
            self.ids.join(" ").replace('\n', " ")
        };
        for (index, line) in lines.lines().enumerate() {
            let words = line
                .split(|c: char| c.is_whitespace() || "[],".contains(c))
                .filter(|word| !word.is_empty());
            let ids: Result<Vec<u32>> = words.map(parse).collect();
            let ids = ids.map_err(|error| {
                if self.ids.is_empty() {
                    error.at_line(index as u64 + 1)
                } else {
                    error
                }
            })?;
            let text = tokenizer.decode(&ids, !self.keep_special_tokens)?;
            print(&format!(
                "{}\n",
                if std::io::stdout().is_terminal() {
                    printable(&text)
                } else {
                    text.as_str().into()
                }
            ))?;
        }
        Ok(())
    }
}
