//! Makes stored `position_ids` start where the model's do, whichever release wrote them.

use super::batch::TokenValues;
use super::columns::LoadedColumns;
use super::text::ATTENTION;
use crate::Extra;

/// Whether a text's token column holds its positions.
fn holds_positions(name: &str) -> bool {
    name.ends_with(Extra::PositionIds.name())
}

pub(super) fn are_stored(columns: &LoadedColumns) -> bool {
    let mut token_columns = columns.texts.iter().flatten();
    token_columns.any(|column| holds_positions(&column.name))
}

/// Padding has the position before the first, as RoBERTa wants, or 0.
pub(super) fn of_padding(first: i32) -> i32 {
    (first - 1).max(0)
}

/// Moves the positions among one text's columns, so that each row's first token has the position `first`.
pub(super) fn start_at(first: i32, text: &mut [TokenValues]) {
    let (inputs, others) = text.split_at_mut(ATTENTION + 1);
    let Some(positions) = others
        .iter_mut()
        .find(|column| holds_positions(&column.name))
    else {
        return;
    };
    let length = positions.length.max(1);
    let masks = inputs[ATTENTION].values.chunks(length);
    for (row, mask) in positions.values.chunks_mut(length).zip(masks) {
        let first_token = mask.iter().position(|&attends| attends != 0);
        let shift = first_token.map_or(0, |at| first.wrapping_sub(row[at]));
        for (position, &attends) in row.iter_mut().zip(mask) {
            *position = match attends {
                0 => of_padding(first),
                _ => position.wrapping_add(shift),
            };
        }
    }
}
