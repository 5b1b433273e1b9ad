//! Flags that are made from tables of options, and go back to them as text.

use std::marker::PhantomData;

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};

use crate::error::Result;
use crate::options::{Flag, Form, Spec, Value};

/// The options that a command offers as flags, in the order of its help.
pub(super) trait Offer {
    fn specs() -> Vec<Spec>;
}

/// A table's options that have flags, under a heading of the help unless they name their own.
pub(super) fn under(
    heading: Option<&'static str>,
    table: &'static [Spec],
) -> impl Iterator<Item = Spec> {
    let offered = table.iter().filter(|spec| spec.flag != Flag::Absent);
    offered.map(move |spec| Spec {
        heading: spec.heading.or(heading),
        ..*spec
    })
}

/// The flags of an offer that were given.
#[derive(Debug)]
pub(super) struct Flags<O> {
    given: Vec<(Spec, Vec<String>)>,
    offer: PhantomData<O>,
}

impl<O> Flags<O> {
    /// The option's value, as it was written.
    pub fn get(&self, name: &str) -> Option<&String> {
        let (_, values) = self.given.iter().find(|(spec, _)| spec.name == name)?;
        values.first()
    }

    /// Sets each option that was given, and no other.
    pub fn apply<T>(&self, mut target: T, set: fn(T, &str, &str) -> Result<T>) -> Result<T> {
        for (spec, values) in &self.given {
            target = set(target, spec.name, &as_text(spec, values)?)?;
        }
        Ok(target)
    }
}

/// What an option's `set` takes for the values of its flag.
fn as_text(spec: &Spec, values: &[String]) -> Result<String> {
    let joined = values.join(",");
    Ok(match spec.flag {
        Flag::ForEachItem(_) => serde_json::json!(values).to_string(),
        Flag::Opposite(flag, _) => (!bool::parse(flag, &joined)?).to_string(),
        Flag::WithEscapes => unescape(&joined),
        _ => joined,
    })
}

/// A shell passes `\n` on as two characters.
fn unescape(text: &str) -> String {
    let between_backslashes = text
        .split(r"\\")
        .map(|part| part.replace(r"\n", "\n").replace(r"\t", "\t"));
    Vec::from_iter(between_backslashes).join(r"\")
}

fn dashed(name: &str) -> String {
    name.replace('_', "-")
}

fn long_name(spec: &Spec) -> String {
    match spec.flag {
        Flag::ForEachItem(name) | Flag::Opposite(name, _) => name.into(),
        _ => dashed(spec.name),
    }
}

/// The first paragraph of the option's comment, with its choices and its default.
fn help(spec: &Spec, offer: &[Spec]) -> String {
    if let Flag::Opposite(_, help) = spec.flag {
        return help.into();
    }
    let lines = spec
        .doc
        .lines()
        .map(str::trim)
        .take_while(|line| !line.is_empty());
    let mut help = Vec::from_iter(lines).join(" ");
    for other in offer {
        help = help.replace(
            &format!("`{}`", other.name),
            &format!("--{}", long_name(other)),
        );
    }
    help = help.replace('`', "");
    if spec.flag == Flag::WithEscapes {
        help.push_str(r" \n and \t are a line end and a tab.");
    }
    match spec.form {
        Form::Choice(words) => help.push_str(&format!(" [{}]", dashed(&words.join(", ")))),
        Form::Choices(words) => help.push_str(&format!(" [{}]", words.join(", "))),
        _ => {}
    }
    if let Some(default) = (spec.shown_default)() {
        let shown = match default.parse() {
            Ok(bytes) if spec.form == Form::Size => {
                bytesize::ByteSize(bytes).display().si().to_string()
            }
            _ => dashed(&default),
        };
        help.push_str(&format!(" [default: {shown}]"));
    }
    help
}

fn argument(spec: &Spec, offer: &[Spec]) -> Arg {
    let placeholder = match spec.form {
        Form::Switch => "BOOL",
        Form::Count | Form::Number => "N",
        Form::Size => "SIZE",
        Form::Character => "C",
        Form::Text => "TEXT",
        Form::List | Form::Choices(_) => "A,B",
        Form::Choice(_) => "HOW",
    };
    let placeholder = spec.placeholder.unwrap_or(placeholder);
    let argument = Arg::new(spec.name)
        .long(long_name(spec))
        .visible_aliases(spec.alias.map(dashed))
        .value_name(placeholder)
        .help(help(spec, offer))
        .help_heading(spec.heading)
        .allow_hyphen_values(spec.may_start_with_dash);
    match spec.form {
        Form::Switch => argument
            .num_args(0..=1)
            .require_equals(spec.flag != Flag::SpacedSwitch)
            .default_missing_value("true"),
        Form::List | Form::Choices(_) => argument.action(ArgAction::Append),
        _ if spec.flag == Flag::Repeated => argument.action(ArgAction::Append),
        _ => argument,
    }
}

impl<O: Offer> Args for Flags<O> {
    fn augment_args(command: Command) -> Command {
        let offer = O::specs();
        command.args(offer.iter().map(|spec| argument(spec, &offer)))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<O: Offer> FromArgMatches for Flags<O> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let values = |spec: Spec| {
            Some((
                spec,
                matches.get_many::<String>(spec.name)?.cloned().collect(),
            ))
        };
        Ok(Self {
            given: O::specs().into_iter().filter_map(values).collect(),
            offer: PhantomData,
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}
