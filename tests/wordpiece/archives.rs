//! A data file within a ZIP archive.

use std::io::{Cursor, Write};

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use crate::support::{Scratch, assert_mentions, shown};

const CSV: &[u8] = b"text,id\nred fox,1\nblue jay,2\n";

fn packed_by(method: CompressionMethod, files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in files {
        let options = SimpleFileOptions::default().compression_method(method);
        writer.start_file(*name, options).unwrap();
        writer.write_all(content).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

pub fn zipped(files: &[(&str, &[u8])]) -> Vec<u8> {
    packed_by(CompressionMethod::Deflated, files)
}

/// Changes the unpacked size that the archive states for its first file.
pub fn with_stated_size(mut archive: Vec<u8>, size: u32) -> Vec<u8> {
    let entry = memchr::memmem::find(&archive, b"PK\x01\x02").unwrap();
    for at in [22, entry + 24] {
        archive[at..at + 4].copy_from_slice(&size.to_le_bytes());
    }
    archive
}

#[test]
fn the_one_data_file_is_read_by_its_own_name() {
    let scratch = Scratch::new();
    let json = b"{\"text\": \"red fox\"}\n{\"text\": \"blue jay\"}\n";
    let among_notes: [(&str, &[u8]); 5] = [
        ("set/", b""),
        ("__MACOSX/set/._a.csv", b"\0\0\0"),
        ("set/README.md", b"about"),
        ("set/.DS_Store", b"\0"),
        ("set/a.csv", CSV),
    ];
    for (name, archive, flags) in [
        ("a.csv.zip", zipped(&[("a.csv", CSV)]), ""),
        ("archive.zip", zipped(&among_notes), ""),
        (
            "stored.zip",
            packed_by(CompressionMethod::Stored, &[("a.jsonl", json)]),
            "",
        ),
        ("pandas.zip", zipped(&[("pandas", CSV)]), ""),
        (
            "tabs.v2.zip",
            zipped(&[("tabs.v2", b"\ttext\n0\tred fox\n1\tblue jay\n")]),
            "",
        ),
        (
            "column.zip",
            zipped(&[("column", b"text\nred fox\nblue jay\n")]),
            "",
        ),
        ("objects.zip", zipped(&[("objects", json)]), ""),
        ("misnamed.csv", zipped(&[("a.csv", CSV)]), ""),
        (
            "stated.zip",
            zipped(&[("a.dat", CSV)]),
            "--input-format csv",
        ),
    ] {
        scratch.write(name, archive);
        let rows = scratch.encoded(&format!("{name} --keep text {flags}"));
        assert_eq!(shown(&rows["text"]), ["red fox", "blue jay"], "{name}");
    }
}

#[test]
fn an_archive_that_cannot_be_read_is_refused_before_anything_is_written() {
    let sound = zipped(&[("a.csv", CSV)]);
    let mut flipped = packed_by(CompressionMethod::Stored, &[("a.csv", CSV)]);
    let fox = memchr::memmem::find(&flipped, b"fox").unwrap();
    flipped[fox] = b'b';
    for (archive, cause) in [
        (
            zipped(&[("train.csv", CSV), ("test.csv", CSV)]),
            r#""train.csv", "test.csv""#,
        ),
        (zipped(&[("README.md", CSV)]), "no data file"),
        (zipped(&[]), "no file"),
        (zipped(&[("a", b"red fox\nblue jay\n")]), "--input-format"),
        (zipped(&[("b.zip", &sound)]), "another archive"),
        (zipped(&[("a.parquet", b"PAR1")]), "Parquet cannot"),
        (sound[..sound.len() - 30].to_vec(), "cut short"),
        (flipped, "checksum"),
        (with_stated_size(sound.clone(), 5), "stated size"),
        (with_stated_size(sound.clone(), 1 << 30), "ZIP bomb"),
    ] {
        let scratch = Scratch::new();
        scratch.write("a.zip", archive);
        assert_mentions(
            scratch.refusal("a.zip --on-bad-row skip"),
            &["a.zip", cause],
        );
        assert!(scratch.shard_paths("out").is_empty());
    }
}

/// Resumes a job on `bytes`, and then runs it on `changed`.
pub fn check_resuming(name: &str, bytes: &[u8], changed: &[u8]) {
    let scratch = Scratch::new();
    scratch.write(name, bytes);
    let job = || scratch.job(name).set("shard_size", "8kB").unwrap();
    job().run().unwrap();
    let whole = scratch.shard_bytes("out");
    assert!(whole.len() > 1);
    scratch.cut_short("out");
    scratch.write(name, changed);
    assert_mentions(job().run().unwrap_err(), &[name, "changed"]);
    scratch.write(name, bytes);
    job().run().unwrap();
    assert_eq!(scratch.shard_bytes("out"), whole);
}

#[test]
fn a_job_resumes_unless_the_archive_has_changed() {
    let archive = |last: &str| {
        let rows = String::from_iter((0..3000).map(|row| format!("fox {row} of the wood\n")));
        packed_by(
            CompressionMethod::Stored,
            &[("a.csv", format!("text\n{rows}{last}\n").as_bytes())],
        )
    };
    check_resuming("a.zip", &archive("one"), &archive("two"));
}
