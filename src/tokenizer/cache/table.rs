//! Memory for tables that are probed at random.

use std::marker::PhantomData;
use std::ops::Range;

use bytemuck::Pod;
use memmap2::MmapMut;

use crate::error::Result;

const HUGE_PAGE: usize = 2 << 20;

/// Zeroed entries, on huge pages if they are many and the system has such pages: random probes
/// would otherwise spend more time on page faults and TLB misses than on tokenizing.
pub(in crate::tokenizer) struct Table<T> {
    memory: MmapMut,
    range: Range<usize>,
    kind: PhantomData<T>,
}

impl<T: Pod> Table<T> {
    pub fn new(entries: usize) -> Result<Self> {
        let bytes = entries * size_of::<T>();
        let memory = MmapMut::map_anon(bytes.next_multiple_of(HUGE_PAGE) + HUGE_PAGE)?;
        // Only advice: without huge pages the table is slower, and as right.
        #[cfg(target_os = "linux")]
        let _ = memory.advise(if bytes > HUGE_PAGE / 8 {
            memmap2::Advice::HugePage
        } else {
            memmap2::Advice::NoHugePage
        });
        let start = memory.as_ptr().addr().wrapping_neg() % HUGE_PAGE;
        Ok(Self {
            memory,
            range: start..start + bytes,
            kind: PhantomData,
        })
    }

    #[inline(always)]
    pub fn as_slice(&self) -> &[T] {
        bytemuck::cast_slice(&self.memory[self.range.clone()])
    }

    #[inline(always)]
    pub fn as_mut_slice(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.memory[self.range.clone()])
    }
}
