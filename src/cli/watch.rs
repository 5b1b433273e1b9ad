//! What goes on beside a long job: its progress bar, and Ctrl-C.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use crate::runner::Progress;

/// A bar on stderr, which shows on a terminal alone. `counts` is an indicatif template.
pub fn progress_bar(quiet: bool, counts: &str) -> ProgressBar {
    let bar = if quiet {
        ProgressBar::hidden()
    } else {
        ProgressBar::new(0)
    };
    let style = ProgressStyle::with_template(&format!("{{wide_bar}} {counts}, {{eta}} left"));
    bar.with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
}

/// The first signal lets the job abort its uploads and remove its staged files. The second does not wait.
fn cancel_on_signals(progress: Progress) -> std::io::Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(async {
        #[cfg(unix)]
        let mut terminate = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?;
        for _ in 0..2 {
            #[cfg(unix)]
            tokio::select! { signal = tokio::signal::ctrl_c() => signal?, _ = terminate.recv() => {} }
            #[cfg(not(unix))]
            tokio::signal::ctrl_c().await?;
            progress.cancel();
        }
        std::process::exit(1)
    })
}

pub(super) fn watched<T>(quiet: bool, job: impl FnOnce(Progress) -> T) -> T {
    let progress = Progress::new();
    let bar = progress_bar(quiet, "{decimal_bytes} of {decimal_total_bytes}");
    let signalled = progress.clone();
    std::thread::spawn(move || cancel_on_signals(signalled));
    let (running, stopped) = channel::<()>();
    std::thread::scope(|scope| {
        let watched = progress.clone();
        scope.spawn(move || {
            while stopped.recv_timeout(Duration::from_millis(100)) == Err(RecvTimeoutError::Timeout)
            {
                bar.set_length(watched.total_bytes());
                bar.set_position(watched.done_bytes());
            }
            bar.finish_and_clear();
        });
        let _running = running;
        job(progress)
    })
}
