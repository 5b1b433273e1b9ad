//! An evaluation file may lack some classes of its training file, and so must not number its own.

use crate::error::{Error, Result};
use crate::run::splits::{Split, are_alike};
use crate::source::{Surveyed, format_by_name};
use crate::storage::Location;

/// A split's folder may have subfolders, such as one for each class.
const FOLDERS_UP: usize = 2;

/// What lies beside a file or folder of an evaluation split, and is named as its training split.
async fn training_beside(evaluation: &Location, is_file: bool) -> Option<Location> {
    Split::of_name(evaluation.name()).filter(|&split| split != Split::Train)?;
    let parent = evaluation.parent();
    // A web server cannot be listed, and a reader may have rights to its own files alone.
    let names = parent.names().await.ok()?;
    let is_training = |name: &&String| {
        let is_same_kind = match name.strip_suffix('/') {
            Some(_) => !is_file,
            None => {
                is_file && (format_by_name(name).is_some() || are_alike(name, evaluation.name()))
            }
        };
        is_same_kind && Split::of_name(name.trim_end_matches('/')) == Some(Split::Train)
    };
    names.iter().find(is_training).map(|name| parent.join(name))
}

/// Fails if the inputs are for evaluation, and lie beside training data that is not among them.
pub(super) async fn check_has_no_training_file(inputs: &[&Surveyed]) -> Result<()> {
    let files = Vec::from_iter(
        inputs
            .iter()
            .filter_map(|input| Some(&input.input.file()?.location)),
    );
    let Some(&first) = files.first() else {
        return Ok(());
    };
    let folders = first.ancestors().into_iter().take(FOLDERS_UP);
    let places =
        std::iter::once((first.clone(), true)).chain(folders.map(|folder| (folder, false)));
    for (place, is_file) in Vec::from_iter(places) {
        let Some(training) = training_beside(&place, is_file).await else {
            continue;
        };
        let is_training = |file: &&Location| {
            file.is_inside(&training) || Split::of_name(file.name()) == Some(Split::Train)
        };
        if !files.iter().any(is_training) {
            let cause = format!(
                "by itself this may number its classes otherwise than {training} does; pass ⟦like⟧ with the run of that \
                 data, or ⟦label_names⟧, or name their folder to encode all splits at once"
            );
            return Err(Error::usage(cause).in_file(place));
        }
    }
    Ok(())
}
