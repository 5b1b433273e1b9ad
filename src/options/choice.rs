//! Option values as users spell them: the same words in Rust, SQL, Python and flags.

use crate::error::{Error, Result};

/// Defines an enum whose variants have names, which take `-` and `_` alike.
macro_rules! choice {
    ($(#[$meta:meta])* $vis:vis enum $name:ident for $option:literal {
        $($(#[$variant_meta:meta])* $variant:ident = $word:literal,)+
    }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        #[non_exhaustive]
        $vis enum $name {
            $($(#[$variant_meta])* #[serde(rename = $word)] $variant,)+
        }

        impl $name {
            /// The name that options, SQL and stored files use.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)+
                }
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::Error;

            fn from_str(word: &str) -> $crate::Result<Self> {
                match word.trim().replace('-', "_").to_ascii_lowercase().as_str() {
                    $($word => Ok(Self::$variant),)+
                    _ => Err($crate::Error::usage(format!(
                        "{} cannot be {word:?}; choose from {}", $option, [$($word),+].join(", ")
                    ))),
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(self.name())
            }
        }
    };
}
pub(crate) use choice;

pub(crate) fn parse_bool(option: &str, value: &str) -> Result<bool> {
    match value.to_ascii_lowercase().as_str() {
        "true" => Ok(true),
        "false" => Ok(false),
        _ => Err(Error::usage(format!(
            "{option} must be true or false, not {value:?}"
        ))),
    }
}

pub(crate) fn parse_count(option: &str, value: &str) -> Result<usize> {
    value.parse().map_err(|_| {
        Error::usage(format!(
            "{option} must be a whole number, 0 or more, not {value:?}"
        ))
    })
}

/// Items between commas, or a JSON array if one holds a comma.
pub(crate) fn parse_list(option: &str, value: &str) -> Result<Vec<String>> {
    if !value.starts_with("[\"") && value != "[]" {
        return Ok(value.split_terminator(',').map(String::from).collect());
    }
    serde_json::from_str(value)
        .map_err(|error| Error::usage(format!("{option} is not a JSON array of strings: {error}")))
}

pub(crate) fn unknown_option(name: &str, known: &[&str]) -> Error {
    Error::usage(format!(
        "there is no option {name:?}; the options are {}",
        known.join(", ")
    ))
}
