//! Memory for tables that are probed at random.

use std::marker::PhantomData;
use std::ops::Range;

use bytemuck::Pod;
use memmap2::MmapMut;

use crate::error::Result;

const HUGE_PAGE: usize = 2 << 20;

/// Zeroed entries.
pub(in crate::tokenizer) struct Table<T> {
    memory: MmapMut,
    range: Range<usize>,
    kind: PhantomData<T>,
}

impl<T: Pod> Table<T> {
    pub fn new(entries: usize) -> Result<Self> {
        let bytes = entries * size_of::<T>();
        let memory = MmapMut::map_anon(bytes.next_multiple_of(HUGE_PAGE) + HUGE_PAGE)?;
        let start = memory.as_ptr().addr().wrapping_neg() % HUGE_PAGE;
        // Probes touch every page soon, and one request for all costs less than a fault for each. Huge pages then spare
        // the TLB, but a virtual machine can take milliseconds to find a fresh one. So they are asked for only
        // afterwards, and the system moves a table that lasts. Both are only advice.
        #[cfg(target_os = "linux")]
        for advice in [memmap2::Advice::PopulateWrite, memmap2::Advice::HugePage] {
            let _ = memory.advise_range(advice, start, bytes);
        }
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
