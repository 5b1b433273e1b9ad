//! A parallel map whose results come out in the order in which their work went in.
//!
//! Each item holds room, counted in bytes, from before its work starts until its result is taken.
//! Room comes from the pool's budget, which all maps share. Maps whose turn has not come could fill
//! that budget and starve the one that is being read, so that one also gets an allowance of its own.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use super::workers::{Computation, Pool};
use crate::pipeline::stages::Stage;

/// Makes a map. `allowance_bytes` is its own room, once its consumer has started to read.
pub(crate) fn ordered_map<T>(pool: &Pool, allowance_bytes: usize) -> (Producer<T>, Consumer<T>) {
    let (sender, receiver) = mpsc::unbounded_channel();
    let allowance = Arc::new(Semaphore::new(0));
    let allowance_bytes = allowance_bytes.min(u32::MAX as usize);
    let producer = Producer {
        pool: pool.clone(),
        allowance: Arc::clone(&allowance),
        allowance_bytes,
        sender,
    };
    let consumer = Consumer {
        allowance,
        ungranted_bytes: allowance_bytes,
        receiver,
    };
    (producer, consumer)
}

/// The memory that one item may take.
#[derive(Default)]
pub(crate) struct Room(Vec<OwnedSemaphorePermit>);

struct Item<T> {
    job: Computation<T>,
    room: Room,
}

pub(crate) struct Producer<T> {
    pool: Pool,
    allowance: Arc<Semaphore>,
    allowance_bytes: usize,
    sender: mpsc::UnboundedSender<Item<T>>,
}

impl<T: Send + 'static> Producer<T> {
    /// Waits for room for an item of `bytes` bytes.
    pub async fn reserve(&self, bytes: usize) -> Room {
        let mut room = Room::default();
        self.enlarge(&mut room, bytes).await;
        room
    }

    /// Waits until `room` holds `bytes` bytes. An item that exceeds the allowance takes all of it.
    pub async fn enlarge(&self, room: &mut Room, bytes: usize) {
        let held: usize = room.0.iter().map(OwnedSemaphorePermit::num_permits).sum();
        let lacking = bytes.min(self.allowance_bytes).saturating_sub(held) as u32;
        let permit = tokio::select! {
            biased;
            own = Arc::clone(&self.allowance).acquire_many_owned(lacking) => own,
            shared = Arc::clone(&self.pool.budget).acquire_many_owned(lacking) => shared,
        };
        room.0.extend(permit);
    }

    /// Starts the work of the next item.
    pub fn submit(&self, room: Room, stage: Stage, work: impl FnOnce() -> T + Send + 'static) {
        let job = self.pool.spawn(stage, work);
        // Without a consumer the item is dropped, and with it its work.
        let _ = self.sender.send(Item { job, room });
    }

    /// Adds a result that needs no work.
    pub fn pass(&self, room: Room, result: T) {
        let job = Computation::finished(result);
        let _ = self.sender.send(Item { job, room });
    }
}

pub(crate) struct Consumer<T> {
    allowance: Arc<Semaphore>,
    ungranted_bytes: usize,
    receiver: mpsc::UnboundedReceiver<Item<T>>,
}

impl<T> Consumer<T> {
    /// `None` once the producer has been dropped and every result has been taken.
    pub async fn next(&mut self) -> Option<T> {
        self.allowance
            .add_permits(std::mem::take(&mut self.ungranted_bytes));
        let Item { job, room } = self.receiver.recv().await?;
        let result = job.await;
        drop(room);
        Some(result)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use super::*;
    use crate::storage::runtime;

    const BUDGET: usize = 50;
    const ALLOWANCE: usize = 30;

    /// The later maps fill the budget at once, while the maps are read one after the other.
    #[test]
    fn results_keep_their_order_within_the_budget() {
        for threads in [1, 2, 3, 8, 32] {
            let mut pool = Pool::new(threads, BUDGET).unwrap();
            pool.jitter = Some(Arc::new(Mutex::new(fastrand::Rng::with_seed(
                threads as u64,
            ))));
            let held = Arc::new(AtomicUsize::new(0));
            let finished = Arc::new(Mutex::new(Vec::new()));
            let start_map = |map: usize| {
                let (producer, consumer) = ordered_map(&pool, ALLOWANCE);
                let held = Arc::clone(&held);
                let finished = Arc::clone(&finished);
                let task = runtime::spawn(async move {
                    for item in 40 * map..40 * (map + 1) {
                        let mut room = producer.reserve(1).await;
                        producer.enlarge(&mut room, item % 40 + 1).await;
                        let bytes = (item % 40 + 1).min(ALLOWANCE);
                        let before = held.fetch_add(bytes, SeqCst);
                        // The consumer counts an item off just after its room is free.
                        assert!(before + bytes <= BUDGET + 2 * ALLOWANCE);
                        let finished = Arc::clone(&finished);
                        producer.submit(room, Stage::Tokenize, move || {
                            finished.lock().unwrap().push(item);
                            (item, bytes)
                        });
                    }
                });
                (task, consumer)
            };
            let mut taken = Vec::new();
            for (task, mut consumer) in Vec::from_iter((0..5).map(start_map)) {
                while let Some((item, bytes)) = runtime::wait(consumer.next()) {
                    held.fetch_sub(bytes, SeqCst);
                    taken.push(item);
                }
                runtime::wait(task);
            }
            assert_eq!(taken, Vec::from_iter(0..200));
            assert!(threads == 1 || !finished.lock().unwrap().is_sorted());
        }
    }
}
