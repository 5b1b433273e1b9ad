//! The macro that declares options. `docs/design.md` shows how to add one.

/// Declares a struct of options. An entry gives a field, its default, a builder method, a name for `assign`, and a
/// [`Spec`](super::Spec), from which come the flag, its help and the Python type.
///
/// An entry reads `name | alias: Type = default, by parser => spec_method(..), ..;`, where only the name and the type
/// are needed. The first paragraph of its comment is also its help. `others` are fields that are no options, and
/// `by_hand` are options whose builder and parsing the owner writes. A table that is its own builder, and has
/// nothing by hand, also gets `set`.
macro_rules! options {
    (
        $(#[$meta:meta])*
        $vis:vis struct $table:ident, built by $owner:ident $(.$path:ident)? {$(
            $(#[doc = $doc:literal])+
            $(#[serde $serde:tt])?
            $name:ident $(| $alias:ident)?: $outer:ident $(<$inner:ident>)?
            $(= $default:expr)? $(, by $parser:path)? $(=> $($method:ident $arguments:tt),+)?;
        )*}
        $(others {$(
            $(#[$other_meta:meta])* $other:ident: $other_type:ty $(= $other_default:expr)?;
        )*})?
        $(by_hand {$(
            $(#[doc = $own_doc:literal])+
            $own:ident: $own_type:ty $(=> $($own_method:ident $own_arguments:tt),+)?;
        )*})?
    ) => {
        $(#[$meta])*
        $vis struct $table {
            $($(#[doc = $doc])+ $(#[serde $serde])? pub(crate) $name: $outer $(<$inner>)?,)*
            $($($(#[$other_meta])* pub(crate) $other: $other_type,)*)?
        }

        impl Default for $table {
            fn default() -> Self {
                Self {
                    $($name: $crate::options::options!(@default $($default)?),)*
                    $($($other: $crate::options::options!(@default $($other_default)?),)*)?
                }
            }
        }

        impl $table {
            /// The names of the options, as `set` takes them.
            pub const NAMES: &[&str] = &[
                $(stringify!($name), $(stringify!($alias),)?)*
                $($(stringify!($own),)*)?
            ];

            #[allow(dead_code, reason = "only a front end that offers the table reads it")]
            pub(crate) const SPECS: &[$crate::options::Spec] = &[
                $($crate::options::Spec::of::<$outer $(<$inner>)?>(stringify!($name), concat!($($doc, "\n"),+))
                    .default(|| $crate::options::Field::shown(&Self::default().$name))
                    $(.alias(stringify!($alias)))?
                    $($(.$method $arguments)+)?,)*
                $($($crate::options::Spec::of::<$own_type>(stringify!($own), concat!($($own_doc, "\n"),+))
                    $($(.$own_method $own_arguments)+)?,)*)?
            ];

            /// Sets an option from its text. False if none has this name, or it is written by hand.
            pub(crate) fn assign(&mut self, name: &str, text: &str) -> $crate::Result<bool> {
                match name {
                    $(stringify!($name) $(| stringify!($alias))? => {
                        $crate::options::options!(@read self.$name, name, text $(, $parser)?)
                    })*
                    _ => return Ok(false),
                }
                Ok(true)
            }
        }

        $crate::options::options!(@builders $owner [$(.$path)?] $([$(#[doc = $doc])+] $name [$outer $($inner)?])*);
        $crate::options::options!(@set $table [$($path)?] [$($($own)*)?]);
    };

    (@set $table:ident [] []) => {
        impl $table {
            /// Sets an option by name, from its text. A list has its items between commas.
            pub fn set(mut self, name: &str, value: &str) -> $crate::Result<Self> {
                match self.assign(name, value)? {
                    true => Ok(self),
                    false => Err($crate::options::unknown_option(name, &[Self::NAMES])),
                }
            }
        }
    };
    (@set $table:ident $path:tt $by_hand:tt) => {};

    (@default) => { Default::default() };
    (@default $value:expr) => { $value };

    (@read $field:expr, $name:ident, $text:ident) => { $crate::options::Field::read(&mut $field, $name, $text)? };
    (@read $field:expr, $name:ident, $text:ident, $parser:path) => { $field = $parser($text)? };

    (@builders $owner:ident $path:tt $($docs:tt $name:ident $kind:tt)*) => {
        impl $owner {
            $($crate::options::options!(@builder $docs $path $name $kind);)*
        }
    };
    (@builder [$($doc:tt)*] [$($path:tt)*] $name:ident [$(Option)? String]) => {
        $($doc)*
        pub fn $name(mut self, text: impl Into<String>) -> Self {
            self $($path)*.$name = Into::<String>::into(text).into();
            self
        }
    };
    (@builder [$($doc:tt)*] [$($path:tt)*] $name:ident [Vec String]) => {
        $($doc)*
        pub fn $name(mut self, texts: impl IntoIterator<Item = impl Into<String>>) -> Self {
            self $($path)*.$name = texts.into_iter().map(Into::into).collect();
            self
        }
    };
    (@builder [$($doc:tt)*] [$($path:tt)*] $name:ident [Vec $item:ident]) => {
        $($doc)*
        pub fn $name(mut self, value: $item) -> Self {
            $crate::options::add_once(&mut self $($path)*.$name, value);
            self
        }
    };
    (@builder [$($doc:tt)*] [$($path:tt)*] $name:ident [Option $value:ident]) => {
        $($doc)*
        pub fn $name(mut self, value: $value) -> Self {
            self $($path)*.$name = Some(value);
            self
        }
    };
    (@builder [$($doc:tt)*] [$($path:tt)*] $name:ident [$value:ident]) => {
        $($doc)*
        pub fn $name(mut self, value: $value) -> Self {
            self $($path)*.$name = value;
            self
        }
    };
}
pub(crate) use options;
