//! Refuses settings that contradict each other, whatever the tokenizer and the data.

use super::options::JobSettings;
use super::schema;
use super::targets::labels;
use crate::error::{Error, Result};
use crate::options::{Extra, Padding};

pub(super) fn validate(settings: &JobSettings) -> Result<()> {
    settings.input.check()?;
    check_values(settings)?;
    check_combinations(settings)?;
    check_columns(settings)
}

fn check_values(settings: &JobSettings) -> Result<()> {
    if settings.shard_size == 0 {
        return Err(Error::usage("the shard size must be at least one byte"));
    }
    if settings.options.padding == Some(Padding::Longest) {
        return Err(Error::usage(
            "padding to the longest row depends on the batch; write shards with ⟦padding=none⟧, and let the loader pad",
        ));
    }
    if let Some((least, most)) = settings.min_tokens.zip(settings.max_tokens)
        && least > most
    {
        return Err(Error::usage(format!(
            "⟦min_tokens⟧ is {least} and ⟦max_tokens⟧ is {most}, so no row would stay"
        )));
    }
    let sizes = settings.context_sizes.as_ref().map_or(0, Vec::len);
    for (option, times) in [("prefix", settings.prefixes.len()), ("context_size", sizes)] {
        if times > 1 && times != settings.text_count() {
            return Err(Error::usage(format!(
                "⟦{option}⟧ is given {times} times for {} column(s); give it once, or once for each",
                settings.text_count()
            )));
        }
    }
    if settings.describes_windows() && settings.options.overlap.is_none() {
        return Err(Error::usage(
            "window_text, char_start and char_end describe windows, which need truncation; drop ⟦truncation=none⟧",
        ));
    }
    labels::check_options(settings)
}

/// Fails at the first of the named things that is in use.
fn refuse_any(reason: &str, conflicts: &[(bool, &str)]) -> Result<()> {
    match conflicts.iter().find(|(is_used, _)| *is_used) {
        Some((_, name)) => Err(Error::usage(format!(
            "{reason}, so it cannot be used with {name}"
        ))),
        None => Ok(()),
    }
}

fn check_combinations(settings: &JobSettings) -> Result<()> {
    if settings.whole_documents && !settings.pack {
        return Err(Error::usage(
            "⟦whole_documents⟧ is a way to pack; pass ⟦pack=true⟧ too",
        ));
    }
    let targets = settings.targets();
    let pairs = (settings.pair_column.is_some(), "pairs");
    let options = &settings.options;
    let has_windows = options.overlap.is_some();
    if settings.text_count() > 1 {
        let pointing = targets
            .iter()
            .map(|target| (target.points_at_tokens(), target.noun().plural));
        let mut conflicts = vec![
            pairs,
            (settings.describes_windows(), "the text of windows"),
            (has_windows, "an overlap"),
        ];
        conflicts.extend(pointing);
        conflicts.push((settings.input.template.is_some(), "⟦template⟧"));
        refuse_any(
            "more than one ⟦column⟧ puts separate texts side by side in a row",
            &conflicts,
        )?;
    }
    if options.whole_sentences == Some(true) {
        let pointing = targets
            .iter()
            .map(|target| (target.points_at_tokens(), target.noun().plural));
        refuse_any(
            "⟦whole_sentences⟧ tokenizes each window anew",
            &Vec::from_iter(pointing),
        )?;
    }
    if settings.pack {
        use Extra::{Length, PositionIds, SpecialTokensMask, WordIds};
        let mut conflicts = vec![pairs];
        conflicts.extend(targets.iter().map(|target| (true, target.noun().plural)));
        conflicts.extend([
            (!settings.keep.is_empty(), "kept columns"),
            (
                options.whole_words && !has_windows,
                "⟦whole_words⟧ unless there is an ⟦overlap⟧",
            ),
            (
                options.whole_sentences == Some(true) && !has_windows,
                "⟦whole_sentences⟧ unless there is an ⟦overlap⟧",
            ),
            (settings.text_count() > 1, "more than one ⟦column⟧"),
            (!settings.prefixes.is_empty(), "⟦prefix⟧"),
        ]);
        for extra in &settings.options.with {
            conflicts.push((
                !matches!(extra, PositionIds | SpecialTokensMask | Length | WordIds),
                extra.name(),
            ));
        }
        conflicts.push((
            has_windows && !settings.whole_documents,
            "an overlap unless you pass ⟦whole_documents=true⟧",
        ));
        refuse_any("packing joins documents into shared rows", &conflicts)?;
    }
    Ok(())
}

fn check_columns(settings: &JobSettings) -> Result<()> {
    let extras = schema::extra_fields(settings, &settings.targets());
    let mut taken = Vec::new();
    let own = settings
        .text_names()
        .into_iter()
        .flat_map(|text| text.model_inputs());
    for name in own.chain(extras.iter().map(|field| field.name().clone())) {
        if taken.contains(&name) {
            return Err(Error::usage(format!(
                "the shards would have the column {name:?} twice; give each ⟦column⟧ once"
            )));
        }
        taken.push(name);
    }
    for name in &settings.keep {
        if taken.contains(name) {
            return Err(Error::usage(format!(
                "the column {name:?} cannot be kept: the shards have a column of that name already"
            )));
        }
        taken.push(name.clone());
    }
    let typed = settings.typed_columns();
    match settings.types.keys().find(|name| !typed.contains(name)) {
        Some(name) => Err(Error::usage(format!(
            "⟦types⟧ names the column {name:?}, and ⟦keep⟧ does not"
        ))),
        None => Ok(()),
    }
}
