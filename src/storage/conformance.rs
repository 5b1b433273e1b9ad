//! What the runner relies on, checked on every backend.

use std::sync::Arc;

use super::reader::RangeReader;
use super::remote::{PART_BYTES, Remote};
use super::{Commit, Location};
use crate::ErrorKind;

#[path = "../../tests/support/minio.rs"]
mod minio;

fn conforms(root: &Location) {
    let (staging, file) = (root.join(".staging"), root.join("in/a b%20+é.txt"));
    let names = |skip| {
        let mut names = Vec::from_iter(root.list(skip).unwrap().into_iter().map(|(name, _)| name));
        names.sort();
        names
    };
    assert!(
        names(|_| false).is_empty()
            && file.stat().unwrap().is_none()
            && file.read_if_present(None).unwrap().is_none()
    );
    file.delete().unwrap();

    let put = |writer: u8| {
        file.put(&[writer; 10], &staging, Commit::IfAbsent)
            .unwrap()
            .then_some(writer)
    };
    let winners = std::thread::scope(|scope| {
        let racers = Vec::from_iter((0..8).map(|writer| scope.spawn(move || put(writer))));
        Vec::from_iter(racers.into_iter().filter_map(|racer| racer.join().unwrap()))
    });
    assert_eq!(winners.len(), 1, "one racing writer wins");
    assert_eq!(
        file.read_if_present(Some(100)).unwrap().unwrap()[..],
        [winners[0]; 10]
    );

    let stat = file.stat().unwrap().unwrap();
    assert_eq!(
        root.join("in").list(|_| false).unwrap(),
        [("a b%20+é.txt".to_owned(), stat.clone())]
    );
    assert!(
        root.join("i").list(|_| false).unwrap().is_empty(),
        "a folder is no mere prefix"
    );
    assert!(root.join("in").stat().unwrap().is_none() && names(|name| name == "in").is_empty());
    assert_eq!(file.read(2..5, &stat).unwrap().len(), 3);
    assert_eq!(file.read(2..11, &stat).unwrap_err().kind(), ErrorKind::Data);
    file.put(b"other bytes", &staging, Commit::Disposable)
        .unwrap();
    assert_eq!(
        file.read(2..5, &stat).unwrap_err().kind(),
        ErrorKind::Conflict,
        "reads are pinned to a version"
    );
    file.delete().unwrap();

    let content = Vec::from_iter(0..=250u8).repeat(2 * PART_BYTES / 251 + 5000);
    let write = || {
        let mut upload = root
            .join("large")
            .upload(&staging, Commit::IfAbsent)
            .unwrap();
        content
            .chunks(300_000)
            .for_each(|chunk| upload.write(chunk).unwrap());
        assert!(
            root.join("large").stat().unwrap().is_none(),
            "nothing shows before the commit"
        );
        upload
    };
    drop(write());
    assert!(
        names(|_| false).is_empty(),
        "a dropped upload leaves nothing"
    );
    assert!(write().commit().unwrap());
    let stat = root.join("large").stat().unwrap().unwrap();
    let mut reader = RangeReader::new(&root.join("large"), &stat, 7..stat.size).unwrap();
    assert_eq!(reader.next(3).unwrap()[..], content[7..10]);
    reader.skip_to(100).unwrap();
    assert!(
        reader.exactly(content.len() - 100).unwrap() == content[100..]
            && reader.next(1).unwrap().is_empty()
    );
}

fn on_store(store: impl object_store::ObjectStore) -> Location {
    Location::new(
        Arc::new(Remote {
            store: Arc::new(store),
            secrets: Vec::new(),
        }),
        "s3://bucket/",
        "root",
    )
}

#[test]
fn local_disk_conforms() {
    let folder = tempfile::tempdir().unwrap();
    conforms(&Location::parse(folder.path().join("root").to_str().unwrap()).unwrap());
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
