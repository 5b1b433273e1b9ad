//! Writes the Python package's `options.py` from the tables of options, and tests that it is up to date.

use std::fmt::Write;

use crate::compare::CompareOptions;
use crate::loader::LoaderOptions;
use crate::options::{Form, Reach, Spec};
use crate::runner::{InputOptions, JobSettings};
use crate::train::TrainOptions;
use crate::{EncodeOptions, TokenizerBuilder};

const FILE: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/udf/python/wordpiece_arrow/options.py"
);
const COMMAND: &str = "WRITE_PYTHON_TYPES=1 cargo test --lib python_types";

fn python_type(form: Form) -> String {
    match form {
        Form::Switch | Form::Choices(_) => "bool".into(),
        Form::Count => "int".into(),
        Form::Number => "float".into(),
        Form::Size => "int | str".into(),
        Form::Character | Form::Text => "str".into(),
        Form::List => "list[str] | str".into(),
        Form::Choice(words) => format!("Literal{words:?}"),
    }
}

fn write_class(
    file: &mut String,
    name: &str,
    bases: &str,
    specs: impl IntoIterator<Item = &'static Spec>,
) {
    writeln!(file, "\n\nclass {name}({bases}, total=False):").unwrap();
    for spec in specs.into_iter().filter(|spec| !spec.is_in_signature) {
        let keywords = match spec.form {
            Form::Choices(words) => words.to_vec(),
            _ => spec.names().collect(),
        };
        for keyword in keywords {
            writeln!(file, "    {keyword}: {} | None", python_type(spec.form)).unwrap();
        }
    }
}

fn python_types() -> String {
    let mut file = format!(
        r#""""The keyword arguments that each call takes, for editors and type checkers.

docs/tokenizer.md, docs/inputs.md, docs/jobs.md and docs/loader.md say what they mean. None is always the default.
"""

# This file is written by: {COMMAND}
# ruff: noqa: E501
# fmt: off

from typing import Literal, TypeAlias, TypedDict

Tensors: TypeAlias = Literal["np", "pt"]
"#
    );
    let only = |table: &'static [Spec], name| table.iter().filter(move |spec| spec.name == name);
    let except = |table: &'static [Spec], name| table.iter().filter(move |spec| spec.name != name);
    let rows = |reach| {
        EncodeOptions::SPECS
            .iter()
            .filter(move |spec| spec.reach == reach)
    };
    let column = || only(InputOptions::SPECS, "column");
    let out = &mut file;
    write_class(
        out,
        "LoadSettings",
        "TypedDict",
        except(TokenizerBuilder::SPECS, "context_size"),
    );
    write_class(
        out,
        "TokenizerSettings",
        "LoadSettings",
        only(TokenizerBuilder::SPECS, "context_size"),
    );
    write_class(out, "TextOptions", "TypedDict", rows(Reach::Tokens));
    write_class(out, "IdOptions", "TextOptions", rows(Reach::Ids));
    write_class(out, "EncodeOptions", "IdOptions", rows(Reach::Encode));
    write_class(out, "WindowOptions", "EncodeOptions", rows(Reach::Windows));
    // The `prefix` of `register` is that of the functions' names.
    write_class(
        out,
        "SqlOptions",
        "LoadSettings",
        except(EncodeOptions::SPECS, "prefix"),
    );
    out.push_str("    skip_special_tokens: bool | None\n");
    write_class(
        out,
        "ReadOptions",
        "TypedDict",
        except(InputOptions::SPECS, "column"),
    );
    let of_rows = EncodeOptions::SPECS
        .iter()
        .filter(|spec| !JobSettings::replaces(spec));
    write_class(
        out,
        "JobOptions",
        "ReadOptions, LoadSettings",
        JobSettings::SPECS.iter().chain(of_rows),
    );
    write_class(
        out,
        "TrainOptions",
        "ReadOptions",
        column().chain(TrainOptions::SPECS),
    );
    write_class(
        out,
        "CompareOptions",
        "ReadOptions",
        column().chain(CompareOptions::SPECS),
    );
    write_class(out, "LoaderOptions", "LoadSettings", LoaderOptions::SPECS);
    file
}

#[test]
fn python_types_are_those_of_the_tables() {
    if std::env::var_os("WRITE_PYTHON_TYPES").is_some() {
        std::fs::write(FILE, python_types()).unwrap();
    }
    let stored = std::fs::read_to_string(FILE).unwrap();
    assert!(
        stored == python_types(),
        "options.py is out of date; run {COMMAND}"
    );
}
