//! `wordpiece vocab`

use std::collections::BTreeMap;

use clap::Args;
use serde::Serialize;
use serde_json::json;
use unicode_script::UnicodeScript;

use super::display::{TextTable, count, print, print_json};
use super::tokenizer::TokenizerFlags;
use crate::error::Result;
use crate::{TokenKind, Tokenizer};

/// Describe a vocabulary, or search it
#[derive(Args, Debug)]
pub(super) struct Vocab {
    /// List the entries that contain this text, in any case
    search: Option<String>,
    /// List the entries of one kind: special, added, reserved, character, word or continuation
    #[arg(long)]
    kind: Option<TokenKind>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    tokenizer: TokenizerFlags,
}

#[derive(Serialize)]
struct VocabLine<'a> {
    id: u32,
    token: &'a str,
    kind: TokenKind,
}

fn entries(tokenizer: &Tokenizer) -> impl Iterator<Item = VocabLine<'_>> {
    tokenizer.vocab().filter_map(|(id, token)| {
        let kind = tokenizer.token_kind(id)?;
        Some(VocabLine { id, token, kind })
    })
}

impl Vocab {
    pub fn run(&self) -> Result<()> {
        let tokenizer = self.tokenizer.load()?;
        if self.search.is_some() || self.kind.is_some() {
            self.list(&tokenizer)
        } else {
            self.describe(&tokenizer)
        }
    }

    fn list(&self, tokenizer: &Tokenizer) -> Result<()> {
        let needle = self.search.as_deref().unwrap_or_default().to_lowercase();
        let found = entries(tokenizer).filter(|VocabLine { token, kind, .. }| {
            self.kind.is_none_or(|wanted| wanted == *kind) && token.to_lowercase().contains(&needle)
        });
        if self.json {
            return print_json(&Vec::from_iter(found.map(|entry| json!(entry))));
        }
        let mut table = TextTable::right_aligned([0]);
        table.row(["id", "token", "kind"]);
        for VocabLine { id, token, kind } in found {
            table.row([&id.to_string(), token, kind.name()]);
        }
        print(&table.render())
    }

    fn describe(&self, tokenizer: &Tokenizer) -> Result<()> {
        let mut kinds = BTreeMap::<TokenKind, u64>::new();
        let mut scripts = BTreeMap::<&str, u64>::new();
        let mut characters = 0;
        let mut pieces = 0;
        for VocabLine { token, kind, .. } in entries(tokenizer) {
            *kinds.entry(kind).or_default() += 1;
            if kind == TokenKind::Character {
                for c in token.chars() {
                    *scripts.entry(c.script().full_name()).or_default() += 1;
                }
            }
            if matches!(
                kind,
                TokenKind::Character | TokenKind::Word | TokenKind::Continuation
            ) {
                let prefix = tokenizer
                    .continuation_prefix()
                    .filter(|_| kind == TokenKind::Continuation)
                    .unwrap_or_default();
                characters += token[prefix.len()..].chars().count();
                pieces += 1;
            }
        }
        let mean_length = characters as f64 / f64::from(pieces.max(1));
        let special: Vec<_> = entries(tokenizer)
            .filter(|entry| entry.kind == TokenKind::Special)
            .collect();
        if self.json {
            return print_json(&json!({
                "tokenizer": tokenizer.name(), "engine": tokenizer.engine(), "fingerprint": tokenizer.fingerprint(), "vocab_size": tokenizer.vocab_size(),
                "context_size": tokenizer.context_size(), "ignore_case": tokenizer.ignore_case(), "strip_accents": tokenizer.strip_accents(),
                "kinds": kinds, "characters_by_script": scripts, "mean_length": mean_length,
                "special_tokens": BTreeMap::from_iter(special.iter().map(|entry| (entry.token, entry.id))),
            }));
        }
        let of_kind = |kind| count(kinds.get(&kind).copied().unwrap_or(0));
        let mut table = TextTable::right_aligned([1]);
        table.row([
            "entries",
            &count(tokenizer.vocab_size() as u64),
            tokenizer.name(),
        ]);
        table.row(["engine", "", &tokenizer.engine()]);
        let listed: Vec<String> = special
            .iter()
            .take(8)
            .map(|VocabLine { id, token, .. }| format!("{token} {id}"))
            .collect();
        table.row([
            "special tokens",
            &of_kind(TokenKind::Special),
            &listed.join(", "),
        ]);
        for (label, kind) in [
            ("added tokens", TokenKind::Added),
            ("reserved slots", TokenKind::Reserved),
            ("whole words", TokenKind::Word),
            ("continuation pieces", TokenKind::Continuation),
            ("single characters", TokenKind::Character),
        ] {
            table.row([label, &of_kind(kind)]);
        }
        let mut scripts = Vec::from_iter(scripts);
        scripts.sort_by_key(|&(_, characters)| std::cmp::Reverse(characters));
        for (script, characters) in scripts {
            table.row([format!("  {script}"), count(characters)]);
        }
        table.row([
            "mean length",
            &format!("{mean_length:.2}"),
            "characters a piece",
        ]);
        print(&table.render())
    }
}
