//! What goes on beside a long job: its progress bar, and Ctrl-C.

use super::meter::Meter;
use crate::runner::Progress;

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
    let _meter = (!quiet).then(|| Meter::of_job(&progress));
    let signalled = progress.clone();
    std::thread::spawn(move || cancel_on_signals(signalled));
    job(progress)
}
