//! Shows on stderr how far a job has come: as a bar on a terminal, and elsewhere as a line now and then.

use std::io::IsTerminal;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressStyle};

use super::display::{count, report, size};
use crate::runner::Progress;

const BAR_INTERVAL: Duration = Duration::from_millis(100);
const LINE_INTERVAL: Duration = Duration::from_secs(10);

/// What a meter counts.
#[derive(Clone, Copy, Debug)]
pub enum Measure {
    /// Bytes of input.
    Bytes,
    /// Units of a plan.
    Units,
}

/// How far a job has come.
#[derive(Clone, Copy, Debug)]
pub struct MeterReading {
    /// All that is done.
    pub done: u64,
    /// The share of it that an earlier attempt did.
    pub skipped: u64,
    /// 0 if it is not known.
    pub total: u64,
}

impl Measure {
    fn amount(self, amount: u64) -> String {
        match self {
            Self::Bytes => size(amount),
            Self::Units => format!("{} units", count(amount)),
        }
    }

    fn describe(
        self,
        MeterReading {
            done,
            skipped,
            total,
        }: MeterReading,
        elapsed: Duration,
    ) -> String {
        let per_second = done.saturating_sub(skipped) as f64 / elapsed.as_secs_f64();
        let rate = match self {
            Self::Bytes => format!("{}/s", size(per_second as u64)),
            Self::Units => format!("{per_second:.1} units/s"),
        };
        if total == 0 {
            return format!("{} read, {rate}", self.amount(done));
        }
        let percent = 100 * done.min(total) / total;
        let left = Duration::try_from_secs_f64(total.saturating_sub(done) as f64 / per_second);
        let left = left.map_or(String::new(), |left| {
            format!(", {} left", HumanDuration(left))
        });
        format!("{percent}% of {}, {rate}{left}", self.amount(total))
    }
}

/// It shows until it is dropped.
#[derive(Debug)]
pub struct Meter {
    running: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Meter {
    /// Starts to show what `read` gives.
    pub fn start(measure: Measure, read: impl Fn() -> MeterReading + Send + 'static) -> Self {
        let (running, stopped) = channel();
        let started = Instant::now();
        let thread = std::thread::spawn(move || {
            let bar = std::io::stderr().is_terminal().then(new_bar);
            let interval = if bar.is_some() {
                BAR_INTERVAL
            } else {
                LINE_INTERVAL
            };
            while stopped.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
                let reading = read();
                let text = measure.describe(reading, started.elapsed());
                let Some(bar) = &bar else {
                    report(&format!("progress: {text}\n"));
                    continue;
                };
                bar.set_length(reading.total.max(1));
                bar.set_position(reading.done.min(reading.total));
                bar.set_message(text);
            }
            if let Some(bar) = bar {
                bar.finish_and_clear();
            }
        });
        Self {
            running: Some((running, thread)),
        }
    }

    /// Starts to show a job's progress.
    pub fn of_job(progress: &Progress) -> Self {
        let progress = progress.clone();
        Self::start(Measure::Bytes, move || MeterReading {
            done: progress.done_bytes(),
            skipped: progress.skipped_bytes(),
            total: progress.total_bytes(),
        })
    }
}

fn new_bar() -> ProgressBar {
    let style = ProgressStyle::with_template("{wide_bar} {msg}").expect("the template is valid");
    ProgressBar::new(1).with_style(style)
}

impl Drop for Meter {
    fn drop(&mut self) {
        if let Some((running, thread)) = self.running.take() {
            drop(running);
            // A meter that has failed is no reason to fail the job.
            let _ = thread.join();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_gives_the_share_the_rate_of_this_attempt_and_the_time_left() {
        let line = |done, skipped, total| {
            Measure::Bytes.describe(
                MeterReading {
                    done,
                    skipped,
                    total,
                },
                LINE_INTERVAL,
            )
        };
        assert_eq!(
            line(60_000_000, 40_000_000, 100_000_000),
            "60% of 100.00 MB, 2.00 MB/s, 20 seconds left"
        );
        assert_eq!(line(0, 0, 5000), "0% of 5.00 kB, 0 B/s");
        assert_eq!(line(5000, 0, 0), "5.00 kB read, 500 B/s");
    }
}
