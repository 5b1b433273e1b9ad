//! The rows of a sheet, one after another. `calamine`'s reader borrows its workbook, so a thread holds both.

use std::panic::resume_unwind;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::JoinHandle;

use super::book::Book;
use super::shown::Shown;
use crate::error::{Error, ErrorKind, Result};
use crate::source::raw_rows::RawRow;
use crate::source::text::lines::MOST_LINE_BYTES;
use crate::tokenizer::text::row_too_long;

/// The size of Excel's grid.
const MOST_ROWS: u32 = 1 << 20;
const MOST_COLUMNS: u32 = 1 << 14;
/// The thread hands over rows in bundles of about this size.
const BUNDLE_BYTES: usize = 128 << 10;

/// Such as `B3`, from a row and a column that count from 0.
pub(super) fn cell_name(row: u32, column: usize) -> String {
    let mut letters = String::new();
    let mut rest = column + 1;
    while rest > 0 {
        letters.insert(0, char::from(b'A' + ((rest - 1) % 26) as u8));
        rest = (rest - 1) / 26;
    }
    format!("{letters}{}", u64::from(row) + 1)
}

pub(super) struct SheetRow {
    /// From 0.
    pub index: u32,
    /// The cells that are not empty, by their columns.
    cells: Vec<(usize, Shown)>,
    bytes: usize,
}

impl RawRow for SheetRow {
    fn bytes(&self) -> usize {
        self.bytes
    }
}

impl SheetRow {
    fn new(index: u32) -> Self {
        Self {
            index,
            cells: Vec::new(),
            bytes: 0,
        }
    }

    pub fn set(&mut self, column: usize, shown: Shown) -> Result<()> {
        // As in CSV, a cell counts its text and a delimiter.
        self.bytes += shown.text().len() + 1;
        if self.bytes > MOST_LINE_BYTES {
            return Err(row_too_long());
        }
        match self.find(column) {
            Ok(at) => self.cells[at].1 = shown,
            Err(at) => self.cells.insert(at, (column, shown)),
        }
        Ok(())
    }

    fn find(&self, column: usize) -> Result<usize, usize> {
        self.cells.binary_search_by_key(&column, |&(own, _)| own)
    }

    pub fn get(&self, column: usize) -> Option<&Shown> {
        Some(&self.cells[self.find(column).ok()?].1)
    }

    /// The cells that hold more than blanks, with their columns.
    pub fn filled(&self) -> impl Iterator<Item = (usize, &Shown)> {
        let filled = self.cells.iter().filter(|(_, shown)| !shown.is_blank());
        filled.map(|(column, shown)| (*column, shown))
    }

    pub fn is_blank(&self) -> bool {
        self.filled().next().is_none()
    }

    /// The text of each cell from column A to the last that is filled.
    pub fn texts(&self) -> Vec<String> {
        let mut texts = Vec::new();
        for (column, shown) in self.filled() {
            texts.resize(column, String::new());
            texts.push(shown.text().into());
        }
        texts
    }
}

/// Gathers cells into rows, and sends those.
struct RowSender {
    sender: SyncSender<Vec<SheetRow>>,
    bundle: Vec<SheetRow>,
    bundle_bytes: usize,
    row: SheetRow,
}

impl RowSender {
    fn add(&mut self, (row, column): (u32, u32), shown: Shown) -> Result<()> {
        if row >= MOST_ROWS || column >= MOST_COLUMNS || row < self.row.index {
            return Err(Error::data(format!(
                "the workbook is damaged: the cell {} is out of order, or outside Excel's grid",
                cell_name(row, column as usize)
            )));
        }
        while self.row.index < row {
            self.end_row()?;
        }
        self.row.set(column as usize, shown)
    }

    fn end_row(&mut self) -> Result<()> {
        let next = SheetRow::new(self.row.index + 1);
        let row = std::mem::replace(&mut self.row, next);
        self.bundle_bytes += row.bytes + size_of::<SheetRow>();
        self.bundle.push(row);
        if self.bundle_bytes < BUNDLE_BYTES {
            return Ok(());
        }
        self.send()
    }

    /// Fails once the rows are no longer wanted.
    fn send(&mut self) -> Result<()> {
        self.bundle_bytes = 0;
        let sent = self.sender.send(std::mem::take(&mut self.bundle));
        sent.map_err(|_| Error::new(ErrorKind::Interrupted, "the sheet's reader has stopped"))
    }

    /// The rows before a fault are still sent, so that the fault's own row is the one named.
    fn run(mut self, book: Book, sheet: &str) -> Result<()> {
        let outcome = book.visit_cells(sheet, &mut |place, shown| self.add(place, shown));
        if outcome.is_ok() && !self.row.cells.is_empty() {
            self.end_row()?;
        }
        self.send()?;
        outcome
    }
}

/// Every row from the first to the last that has a value, blank ones included.
pub(super) struct SheetRows {
    bundles: Receiver<Vec<SheetRow>>,
    bundle: std::vec::IntoIter<SheetRow>,
    /// `None` once its outcome has been given.
    thread: Option<JoinHandle<Result<()>>>,
}

impl SheetRows {
    pub fn start(book: Book, sheet: String) -> Result<Self> {
        let (sender, bundles) = sync_channel(2);
        let rows = RowSender {
            sender,
            bundle: Vec::new(),
            bundle_bytes: 0,
            row: SheetRow::new(0),
        };
        let thread = std::thread::Builder::new().name("wordpiece-sheet".into());
        Ok(Self {
            bundles,
            bundle: Vec::new().into_iter(),
            thread: Some(thread.spawn(move || rows.run(book, &sheet))?),
        })
    }
}

impl Iterator for SheetRows {
    type Item = Result<SheetRow>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some(row) = self.bundle.next() {
                return Some(Ok(row));
            }
            let Ok(bundle) = self.bundles.recv() else {
                let outcome = self.thread.take()?.join();
                return outcome
                    .unwrap_or_else(|panic| resume_unwind(panic))
                    .err()
                    .map(Err);
            };
            self.bundle = bundle.into_iter();
        }
    }
}
