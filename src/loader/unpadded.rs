//! The rows of one run as they are stored, a row group at a time and without their padding.

use super::Loader;
use super::block::RowBlock;
use super::text::IDS;
use crate::error::Result;
use crate::run::Run;

impl Loader {
    /// The first run that was opened by its folder.
    pub(crate) fn run(&self) -> Option<&Run> {
        self.shared.dataset.run()
    }

    /// The row groups of the first source.
    pub(crate) fn num_groups(&self) -> usize {
        self.shared.dataset.sources[0].groups.len()
    }

    /// Visits the ids of each row in one of those. It blocks.
    pub(crate) fn visit_ids(&self, group: usize, mut visit: impl FnMut(&[i32])) -> Result<()> {
        let block = RowBlock::read(&self.shared, &self.shared.dataset.sources[0].groups[group])?;
        let text = &block.texts[0];
        let mut ids = Vec::new();
        for row in 0..block.num_rows() {
            text.columns[IDS].copy(text.attended(row), &mut ids);
            visit(&ids);
        }
        Ok(())
    }
}
