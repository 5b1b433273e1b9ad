//! The names of options in messages, as each kind of caller writes them.
//!
//! A message marks an option as `⟦name⟧`, or with a value as `⟦name=value⟧`.

use std::sync::{Mutex, PoisonError};

/// How a caller writes options.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spelling {
    /// `on_bad_row=skip`, for Rust and SQL.
    Plain,
    /// `--on-bad-row skip`
    Flags,
    /// `on_bad_row="skip"`
    Python,
    /// `on_bad_row 'skip'`, for the `OPTIONS` of a `COPY`.
    Copy,
}

/// A warning is public as plain text, so it is spelled as soon as it is made.
static OF_WARNINGS: Mutex<Spelling> = Mutex::new(Spelling::Plain);

/// A marked warning, with its options as this process's users write them.
pub(crate) fn spell_warning(warning: &str) -> String {
    OF_WARNINGS
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .apply(warning)
}

impl Spelling {
    /// Makes all warnings of this process name options so.
    pub fn use_in_warnings(self) {
        *OF_WARNINGS.lock().unwrap_or_else(PoisonError::into_inner) = self;
    }
    pub(super) fn apply(self, mut message: &str) -> String {
        let mut spelled = String::new();
        while let Some((before, rest)) = message.split_once('⟦') {
            spelled.push_str(before);
            match rest.split_once('⟧').filter(|(marked, _)| is_option(marked)) {
                Some((marked, after)) => {
                    spelled.push_str(&self.spell(marked));
                    message = after;
                }
                // The bracket came from the user's own text.
                None => {
                    spelled.push('⟦');
                    message = rest;
                }
            }
        }
        spelled + message
    }

    fn spell(self, marked: &str) -> String {
        let flag = |name: &str| format!("--{}", name.replace('_', "-"));
        match (self, marked.split_once('=')) {
            (Self::Plain, _) | (Self::Python | Self::Copy, None) => marked.into(),
            (Self::Copy, Some((name, value))) => format!("{name} '{value}'"),
            (Self::Flags, None) => flag(marked),
            (Self::Flags, Some(("header", "false"))) => "--no-header".into(),
            (Self::Flags, Some(("add_special_tokens", "false"))) => "--no-special-tokens".into(),
            (Self::Flags, Some((name, "true"))) => flag(name),
            (Self::Flags, Some((name, "false"))) => format!("{}=false", flag(name)),
            (Self::Flags, Some((name, value))) => format!("{} {value}", flag(name)),
            (Self::Python, Some((name, "true")) | Some(("with", name))) => format!("{name}=True"),
            (Self::Python, Some((name, "false"))) => format!("{name}=False"),
            (Self::Python, Some((name, value))) => format!("{name}={value:?}"),
        }
    }
}

fn is_option(marked: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "_=-".contains(c);
    !marked.is_empty() && marked.chars().all(is_allowed)
}

#[cfg(test)]
mod tests {
    use super::Spelling;

    #[test]
    fn each_caller_reads_its_own_spelling() {
        let message =
            "⟦A⟧ ⟦on_bad_row=skip⟧, ⟦header=false⟧, ⟦overwrite=true⟧, ⟦with=length⟧, ⟦pad_token⟧";
        assert_eq!(
            Spelling::Flags.apply(message),
            "⟦A⟧ --on-bad-row skip, --no-header, --overwrite, --with length, --pad-token"
        );
        assert_eq!(
            Spelling::Python.apply(message),
            "⟦A⟧ on_bad_row=\"skip\", header=False, overwrite=True, length=True, pad_token"
        );
        assert_eq!(
            Spelling::Plain.apply(message),
            "⟦A⟧ on_bad_row=skip, header=false, overwrite=true, with=length, pad_token"
        );
    }
}
