//! The share of a job's CPU time that each stage takes, and the speed-up that follows for more cores.
//!
//! `cargo bench --bench stages -- FILE...` runs a job on each file, and keeps whole texts.

use std::time::Duration;

use cpu_time::ProcessTime;
use wordpiece_arrow::frontend::benchmarks::Stage;
use wordpiece_arrow::runner::EncodeJob;
use wordpiece_arrow::{EncodeOptions, Padding, Result, Truncation};

const CORES: [f64; 2] = [16.0, 64.0];

/// Each stage's share of the process's CPU time, in the order of [`Stage::ALL`].
fn measure(input: &str) -> Result<[f64; Stage::ALL.len()]> {
    let output = tempfile::tempdir()?;
    let whole = EncodeOptions::new()
        .truncation(Truncation::None)
        .padding(Padding::None);
    let job = EncodeJob::new([input], output.path().to_string_lossy()).options(whole);

    let before: [Duration; _] = Stage::ALL.map(Stage::spent);
    let started = ProcessTime::now();
    job.run()?;
    let total = started.elapsed();
    let share = |index: usize| (Stage::ALL[index].spent() - before[index]).div_duration_f64(total);
    Ok(std::array::from_fn(share))
}

/// Serial stages run beside each other, so the longest one bounds the speed-up of a single stream.
fn longest_serial_share(shares: &[f64]) -> f64 {
    let stages = Stage::ALL.iter().zip(shares);
    let serial = stages.filter(|(stage, _)| stage.is_serial());
    serial.map(|(_, share)| *share).fold(0.0, f64::max)
}

fn main() -> Result<()> {
    let names = Stage::ALL.map(|stage| format!("{stage:?}"));
    println!(
        "| Input | {} | Other | 16 cores | 64 cores |",
        names.join(" | ")
    );
    // Cargo adds a flag of its own.
    for input in std::env::args()
        .skip(1)
        .filter(|word| !word.starts_with("--"))
    {
        let shares = measure(&input)?;
        let other = 1.0 - shares.iter().sum::<f64>();
        print!("| {input} |");
        for share in shares.iter().chain([&other]) {
            print!(" {:.1}% |", 100.0 * share);
        }
        for cores in CORES {
            print!(" {:.0}× |", cores.min(1.0 / longest_serial_share(&shares)));
        }
        println!();
    }
    Ok(())
}
