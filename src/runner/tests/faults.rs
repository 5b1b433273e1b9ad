//! Fails the Nth storage operation of a job, for every N. Readers must then see the old run or the new one, and
//! running the job again must give the shards of a clean run.

use std::sync::Arc;

use super::hindrance::{Hindrance, Mishap};
use super::site::{Job, LONG, OLD, SHORT, Site, visible_files};
use crate::storage::runtime::block_on;

fn survives(site: &Site, earlier: &[Job], job: Job, mishap: Mishap) {
    let name = format!(
        "{}-{mishap:?}",
        format!("{earlier:?}{job:?}").replace(|c: char| !c.is_alphanumeric(), "")
    );
    let clean = site.output(&format!("{name}-clean"), earlier);
    let old = site.loaded(&clean);
    let new = job.after(&old);
    site.run(job, &clean).unwrap();
    site.assert_holds(&clean, &new);
    for at in 0.. {
        let output = site.output(&format!("{name}-{at}"), earlier);
        let hindrance = Hindrance::new(mishap, at);
        let outcome = site.run_through(hindrance.around(Arc::clone(&site.backend)), job, &output);
        if !hindrance.reached.is_cancelled() {
            assert!(outcome.is_ok() && at > 30);
            return;
        }
        let loaded = site.loaded(&output);
        match outcome {
            Ok(_) => assert_eq!((&loaded, &site.listed(&output)), (&new, &new), "{output}"),
            Err(error) => {
                assert!(error.to_string().contains("injected"), "{output}: {error}");
                assert!(loaded == old || loaded == new, "{output}: {loaded:?}");
            }
        }
        if !loaded.is_empty() {
            site.assert_verifies(&output);
        }
        // Other tools go by the manifest's copy, which an append leaves in place.
        let has_copy = block_on(output.join(".wordpiece/manifest.json").stat())
            .unwrap()
            .is_some();
        let is_vouched_for = has_copy && !matches!(job, Job::Append(_));
        if is_vouched_for || (mishap != Mishap::Kill && !old.is_empty()) {
            let listed = site.listed(&output);
            assert!(listed == old || listed == new, "{output}: {listed:?}");
        }
        site.run(job, &output).unwrap();
        site.assert_holds(&output, &new);
        assert!(
            visible_files(&output) == visible_files(&clean),
            "{output} differs from a clean run"
        );
    }
}

fn survives_every_mishap(earlier: &[Job], job: Job) {
    for site in [Site::on_disk(), Site::on_a_store()] {
        for mishap in [
            Mishap::FailsBeforeItsEffect,
            Mishap::FailsAfterItsEffect,
            Mishap::Kill,
        ] {
            survives(&site, earlier, job, mishap);
        }
    }
}

#[test]
fn a_first_job() {
    survives_every_mishap(&[], Job::Plain(LONG));
}

#[test]
fn an_append() {
    survives_every_mishap(&[Job::Plain(SHORT)], Job::Append(OLD));
}

#[test]
fn a_replacement() {
    survives_every_mishap(&[Job::Plain(LONG)], Job::Overwrite(OLD));
}
