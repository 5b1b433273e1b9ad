//! What the runner relies on, checked on every backend.

use std::sync::Arc;

use bytes::Bytes;
use futures::future::join_all;

use super::blocks::Blocks;
use super::remote::Remote;
use super::upload::PART_BYTES;
use super::{Location, Locator, PinnedFile, WriteMode};
use crate::ErrorKind;
use crate::storage::runtime::{spawn, wait};

#[path = "../../tests/support/minio.rs"]
mod minio;

const NAME: &str = "a b%20+é.txt";

async fn names(folder: &Location, skip: fn(&str) -> bool) -> Vec<String> {
    folder.list(skip).await.unwrap().into_keys().collect()
}

async fn pinned(file: &Location) -> PinnedFile {
    PinnedFile::find(file.clone()).await.unwrap().unwrap()
}

async fn what_is_absent_is_no_error(root: &Location) {
    let file = root.join("in").join(NAME);
    assert!(names(root, |_| false).await.is_empty());
    assert!(file.stat().await.unwrap().is_none());
    assert!(file.read_if_present(None).await.unwrap().is_none());
    file.delete().await.unwrap();
}

async fn one_racing_writer_wins(root: &Location) {
    let file = root.join("in").join(NAME);
    let race = |writer: u8| {
        let file = file.clone();
        let staging = root.join(".staging");
        spawn(async move {
            let content = Bytes::from(vec![writer; 10]);
            let has_won = file.put(content, &staging, WriteMode::IfAbsent).await;
            has_won.unwrap().then_some(writer)
        })
    };
    let winners = Vec::from_iter(join_all((0..8).map(race)).await.into_iter().flatten());
    assert_eq!(winners.len(), 1);
    let content = file.read_if_present(Some(100)).await.unwrap().unwrap();
    assert_eq!(content[..], [winners[0]; 10]);
}

async fn a_folder_is_neither_a_prefix_nor_a_file(root: &Location) {
    let folder = root.join("in");
    let listing = Vec::from_iter(folder.list(|_| false).await.unwrap());
    assert_eq!(
        listing,
        [(NAME.to_owned(), pinned(&folder.join(NAME)).await.stat)]
    );
    assert!(names(&root.join("i"), |_| false).await.is_empty());
    assert!(folder.stat().await.unwrap().is_none());
    assert!(names(root, |name| name == "in").await.is_empty());
}

async fn reads_are_pinned_to_a_version(root: &Location) {
    let file = pinned(&root.join("in").join(NAME)).await;
    assert_eq!(file.read(2..5).await.unwrap().len(), 3);
    assert_eq!(file.read(2..11).await.unwrap_err().kind(), ErrorKind::Data);
    let other = Bytes::from("other bytes");
    let staging = root.join(".staging");
    file.location
        .put(other, &staging, WriteMode::Replace)
        .await
        .unwrap();
    assert_eq!(
        file.read(2..5).await.unwrap_err().kind(),
        ErrorKind::Conflict
    );
    file.location.delete().await.unwrap();
}

async fn a_large_file_appears_whole_or_not_at_all(root: &Location) {
    let content = Vec::from_iter(0..=250u8).repeat(2 * PART_BYTES / 251 + 5000);
    let file = root.join("large");
    let write = async || {
        let staging = root.join(".staging");
        let mut upload = file.upload(&staging, WriteMode::IfAbsent).await.unwrap();
        for chunk in content.chunks(300_000) {
            upload
                .write(vec![Bytes::copy_from_slice(chunk)])
                .await
                .unwrap();
        }
        upload.flush().await.unwrap();
        assert!(file.stat().await.unwrap().is_none());
        upload
    };
    write().await.abort().await;
    assert!(names(root, |_| false).await.is_empty());
    assert!(write().await.commit().await.unwrap());

    let file = pinned(&file).await;
    let mut blocks = Blocks::ahead(&file, 7..file.size());
    let mut read = Vec::new();
    while let Some(block) = blocks.next_block().await {
        read.extend_from_slice(&block.unwrap());
    }
    assert!(read == content[7..]);
}

async fn a_transfer_replaces_its_target_whole(root: &Location) {
    let large = root.join("large");
    let content = large.read_if_present(None).await.unwrap();
    let free = root.join(NAME);
    let taken = root.join("taken");
    let staging = root.join(".staging");
    let old = taken.put(Bytes::from("old"), &staging, WriteMode::Replace);
    assert!(old.await.unwrap());

    for (source, target) in [(&large, &free), (&free, &taken)] {
        source.transfer(target).await.unwrap();
        source.delete().await.unwrap();
        assert!(source.stat().await.unwrap().is_none());
        assert!(target.read_if_present(None).await.unwrap() == content);
    }
    let error = large.transfer(&taken).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NotFound);
    assert!(taken.read_if_present(None).await.unwrap() == content);
}

fn conforms(root: &Location) {
    wait(async {
        what_is_absent_is_no_error(root).await;
        one_racing_writer_wins(root).await;
        a_folder_is_neither_a_prefix_nor_a_file(root).await;
        reads_are_pinned_to_a_version(root).await;
        a_large_file_appears_whole_or_not_at_all(root).await;
        a_transfer_replaces_its_target_whole(root).await;
    });
}

fn on_store(store: impl object_store::ObjectStore) -> Location {
    Location::new(
        Arc::new(Remote::new(Arc::new(store))),
        "s3://bucket/",
        "root",
    )
}

#[test]
fn local_disk_conforms() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().join("root");
    conforms(&Locator::default().locate(root.to_str().unwrap()).unwrap());
}

#[test]
fn a_store_in_memory_conforms() {
    conforms(&on_store(object_store::memory::InMemory::new()));
}

#[test]
#[ignore = "needs minio on the PATH"]
fn s3_conforms() {
    let server = minio::Minio::start();
    conforms(&on_store(server.client()));
}

/// The client is told the wrong region, so each of its requests must be signed anew.
#[test]
#[ignore = "needs minio on the PATH"]
fn s3_in_another_region_conforms() {
    let server = minio::Minio::start_in("eu-west-1");
    let cloud = super::cloud::s3(server.builder()).unwrap();
    let pages = cloud.pages();
    let remote = Remote::new(Arc::new(cloud)).with_pages(Some(pages));
    conforms(&Location::new(Arc::new(remote), "s3://bucket/", "root"));
}
