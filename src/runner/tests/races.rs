//! Pauses a job at its Nth storage operation, for every N, while other jobs run from start to end. The folder
//! must then be as if the jobs that succeeded had run one after another.

use std::sync::Arc;

use super::hindrance::{Hindrance, Mishap};
use super::site::Job::{Append, Overwrite, Plain};
use super::site::{Job, LONG, OLD, SHORT, Site, Words};
use crate::error::{ErrorKind, Result};
use crate::runner::Summary;
use crate::storage::Location;
use crate::storage::runtime::block_on;

struct Race {
    earlier: &'static [Job],
    /// The earlier run lacks its first shard.
    needs_mending: bool,
    paused: Job,
    others: &'static [Job],
}

#[track_caller]
fn succeeded(outcome: Result<Summary>) -> bool {
    if let Err(error) = &outcome {
        assert_eq!(error.kind(), ErrorKind::Conflict, "{error}");
    }
    outcome.is_ok()
}

impl Race {
    fn new(earlier: &'static [Job], paused: Job, others: &'static [Job]) -> Self {
        Self {
            earlier,
            needs_mending: false,
            paused,
            others,
        }
    }

    fn rows_after(&self, jobs: &[Job]) -> Words {
        let jobs = self.earlier.iter().chain(jobs);
        jobs.fold(Vec::new(), |words, job| job.after(&words))
    }

    /// Gives those that succeeded.
    fn run_others(&self, site: &Site, output: &Location) -> Vec<Job> {
        let run = |&job: &Job| {
            let has_succeeded = succeeded(site.run(job, output));
            if has_succeeded {
                let loaded = site.loaded(output);
                assert_eq!(
                    job.after(&loaded),
                    loaded,
                    "{output}: {job:?} has lost its rows"
                );
            }
            has_succeeded
        };
        self.others.iter().copied().filter(run).collect()
    }

    /// False if the job has fewer operations.
    fn pause_at(&self, site: &Site, at: usize) -> bool {
        let output = site.output(&format!("out-{at}"), self.earlier);
        if self.needs_mending {
            block_on(output.join("part-000000-0000.parquet").delete()).unwrap();
        }
        let hindrance = Hindrance::new(Mishap::Pause, at);
        let (outcome, was_paused, others) = std::thread::scope(|scope| {
            let paused = scope.spawn(|| {
                let _wakes_the_test = hindrance.reached.clone().drop_guard();
                site.run_through(
                    hindrance.around(Arc::clone(&site.backend)),
                    self.paused,
                    &output,
                )
            });
            let release = hindrance.released.clone().drop_guard();
            block_on(hindrance.reached.cancelled());
            let others = self.run_others(site, &output);
            let was_paused = !paused.is_finished();
            drop(release);
            (paused.join().unwrap(), was_paused, others)
        });

        let has_succeeded = succeeded(outcome);
        if self.others == [self.paused] && matches!(self.paused, Plain(_)) {
            assert!(
                has_succeeded && !others.is_empty(),
                "{output}: both copies of a first job succeed"
            );
        }
        let own = Vec::from_iter(has_succeeded.then_some(self.paused));
        assert!(
            own.len() + others.len() > 0,
            "{output}: no job has succeeded"
        );
        let in_order =
            |place| self.rows_after(&[&others[..place], &own, &others[place..]].concat());
        let allowed = Vec::from_iter((0..=others.len()).map(in_order));
        let loaded = site.loaded(&output);
        assert!(
            allowed.contains(&loaded),
            "{output}: {loaded:?} after {own:?} and {others:?}"
        );
        site.assert_holds(&output, &loaded);
        was_paused
    }

    fn run(&self) {
        for site in [Site::on_disk(), Site::on_a_store()] {
            let pauses = (0..).take_while(|&at| self.pause_at(&site, at)).count();
            assert!(pauses > 30);
        }
    }
}

#[test]
fn two_first_jobs() {
    Race::new(&[], Plain(LONG), &[Plain(SHORT)]).run();
    Race::new(&[], Plain(LONG), &[Overwrite(SHORT)]).run();
    Race::new(&[], Append(OLD), &[Append(SHORT)]).run();
}

#[test]
fn two_copies_of_one_job() {
    Race::new(&[], Plain(OLD), &[Plain(OLD)]).run();
    Race::new(&[Plain(SHORT)], Append(OLD), &[Append(OLD)]).run();
    Race::new(&[Plain(OLD)], Overwrite(SHORT), &[Overwrite(SHORT)]).run();
}

#[test]
fn two_appends() {
    Race::new(&[Plain(SHORT)], Append(OLD), &[Append(LONG)]).run();
}

#[test]
fn two_replacements() {
    Race::new(&[Plain(OLD)], Overwrite(SHORT), &[Overwrite(LONG)]).run();
    Race::new(&[Plain(OLD)], Overwrite(LONG), &[Overwrite(SHORT)]).run();
}

#[test]
fn an_append_and_a_replacement() {
    Race::new(&[Plain(SHORT)], Append(OLD), &[Overwrite(LONG)]).run();
    Race::new(&[Plain(LONG)], Overwrite(SHORT), &[Append(OLD)]).run();
}

#[test]
fn a_job_that_mends_and_a_replacement() {
    let race = Race::new(&[Plain(OLD)], Plain(OLD), &[Overwrite(LONG)]);
    Race {
        needs_mending: true,
        ..race
    }
    .run();
}

#[test]
fn a_job_that_wakes_after_several_others() {
    Race::new(
        &[],
        Plain(LONG),
        &[Plain(LONG), Overwrite(SHORT), Append(OLD)],
    )
    .run();
    Race::new(
        &[Plain(LONG)],
        Overwrite(SHORT),
        &[Overwrite(OLD), Append(LONG)],
    )
    .run();
}
