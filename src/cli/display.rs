//! Numbers and tables for people.

use std::io::{IsTerminal, Write};

use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use crate::error::{Error, Result};
pub(crate) use crate::terminal::count;
use crate::terminal::{printable, printable_json};

pub(crate) fn share(part: u64, whole: u64) -> String {
    format!("{:.2}%", 100.0 * part as f64 / whole.max(1) as f64)
}

pub(crate) fn size(bytes: u64) -> String {
    indicatif::DecimalBytes(bytes).to_string()
}

pub(crate) fn uses_colour() -> bool {
    std::io::stdout().is_terminal()
        && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// Prints to stdout. A reader that has gone, such as `head`, is no failure.
pub(crate) fn print(text: &str) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    match stdout
        .write_all(text.as_bytes())
        .and_then(|()| stdout.flush())
    {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

pub(crate) fn print_json(value: &impl Serialize) -> Result<()> {
    let json = serde_json::to_string(value).map_err(Error::data)?;
    print(&format!("{}\n", printable_json(&json)))
}

/// Prints to stderr, whose failure has nowhere to be reported.
pub(crate) fn report(text: &str) {
    let _ = std::io::stderr().write_all(text.as_bytes());
}

pub(crate) fn warn(warnings: &[String]) {
    for warning in warnings.iter() {
        report(&format!("warning: {}\n", printable(warning)));
    }
}

/// Rows of cells, in aligned columns. Cells are made printable.
#[derive(Default)]
pub(crate) struct TextTable {
    rows: Vec<TableRow>,
    right_aligned: Vec<usize>,
}

struct TableRow {
    cells: Vec<String>,
    style: Option<u8>,
}

impl TextTable {
    pub fn right_aligned(columns: impl IntoIterator<Item = usize>) -> Self {
        Self {
            rows: Vec::new(),
            right_aligned: columns.into_iter().collect(),
        }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = impl AsRef<str>>) {
        self.styled_row(cells, None);
    }

    /// `style` is an ANSI code.
    pub fn styled_row(
        &mut self,
        cells: impl IntoIterator<Item = impl AsRef<str>>,
        style: Option<u8>,
    ) {
        let cells = cells
            .into_iter()
            .map(|cell| printable(cell.as_ref()).into_owned())
            .collect();
        self.rows.push(TableRow { cells, style });
    }

    pub fn render(&self) -> String {
        let columns = self
            .rows
            .iter()
            .map(|row| row.cells.len())
            .max()
            .unwrap_or(0);
        let width_of = |column: usize| {
            self.rows
                .iter()
                .filter_map(|row| Some(row.cells.get(column)?.width()))
                .max()
                .unwrap_or(0)
        };
        let widths: Vec<usize> = (0..columns).map(width_of).collect();
        let line = |TableRow { cells, style }: &TableRow| {
            let pad = |(column, cell): (usize, &String)| {
                let gap = " ".repeat(widths[column] - cell.width());
                if self.right_aligned.contains(&column) {
                    format!("{gap}{cell}  ")
                } else {
                    format!("{cell}{gap}  ")
                }
            };
            let text: String = cells.iter().enumerate().map(pad).collect();
            style.map_or_else(
                || format!("{}\n", text.trim_end()),
                |style| format!("\x1b[{style}m{}\x1b[0m\n", text.trim_end()),
            )
        };
        self.rows.iter().map(line).collect()
    }
}
