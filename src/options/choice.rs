//! Option values as users spell them: the same words in Rust, SQL, Python and flags.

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
            pub(crate) const WORDS: &[&str] = &[$($word),+];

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
                        "{} cannot be {word:?}; choose from {}", $option, Self::WORDS.join(", ")
                    ))),
                }
            }
        }

        impl $crate::options::Value for $name {
            const FORM: $crate::options::Form = $crate::options::Form::Choice(Self::WORDS);

            fn parse(option: &str, text: &str) -> $crate::Result<Self> {
                let choices = || Self::WORDS.join(", ");
                text.parse().map_err(|_| {
                    $crate::Error::usage(format!("⟦{option}⟧ cannot be {text:?}; choose from {}", choices()))
                })
            }

            fn text(&self) -> Option<String> {
                Some(self.name().into())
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
