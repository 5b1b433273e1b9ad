//! Tells how two lists of class names differ.

/// The first id at which two lists differ, as in `class 2 is "tea" here, and "milk" in the run`. Each list comes
/// with the words that say where it is. `None` if they are equal.
pub(crate) fn first_difference(
    (ours, our_place): (&[String], &str),
    (theirs, their_place): (&[String], &str),
) -> Option<String> {
    let id = (0..ours.len().max(theirs.len())).find(|&id| ours.get(id) != theirs.get(id))?;
    let shown = |names: &[String]| match names.get(id) {
        Some(name) => format!("{name:?}"),
        None => "absent".into(),
    };
    Some(format!(
        "class {id} is {} {our_place}, and {} {their_place}",
        shown(ours),
        shown(theirs)
    ))
}
