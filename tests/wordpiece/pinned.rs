//! The same job gives the same plan and the same bytes, whatever is rearranged inside. A job that is killed may be
//! finished by another build, so change these figures only together with the crate's version.

use std::sync::Arc;

use futures::executor::block_on;
use object_store::ObjectStoreExt;
use object_store::memory::InMemory;
use serde_json::Value;
use wordpiece_arrow::Stores;
use wordpiece_arrow::runner::EncodeJob;
use xxhash_rust::xxh3::xxh3_64;

use crate::shards::corpus;
use crate::support::{BERT, ROOT, arrow_stream, parquet_bytes};

fn input(name: &str) -> Vec<u8> {
    let (texts, columns) = corpus(300, 20);
    match name {
        "rows.parquet" => parquet_bytes(&columns, Default::default()),
        "rows.arrows" => arrow_stream(&arrow_array::RecordBatch::try_from_iter(columns).unwrap()),
        "rows.txt" => texts.join("\n").into(),
        "rows.json" => {
            r#"[{"text": "a", "n": 1.10, "o": {"k": [1]}}, {"text": null, "n": 2}]"#.into()
        }
        "rows.tsv" => "text\tn\tscore\na\t007\t1.10\n\nb\"\t8\t2\nbad\n".into(),
        _ => std::fs::read(format!("{ROOT}/examples/data/{name}")).unwrap(),
    }
}

/// The start of the plan's id, and a digest of the shards' checksums. The store gives the input a fixed URL.
fn outcome(name: &str, options: &str) -> String {
    let store = Arc::new(InMemory::new());
    block_on(store.put(&name.into(), input(name).into())).unwrap();
    let mut job = EncodeJob::new([format!("mem://bucket/{name}")], "mem://bucket/out")
        .tokenizer(BERT.clone())
        .stores(Stores::new().with("mem://bucket", store.clone()).unwrap());
    for (option, value) in options.split(' ').filter_map(|entry| entry.split_once('=')) {
        job = job.set(option, value).unwrap();
    }
    job.run().unwrap();
    let stored = block_on(store.get(&"out/.wordpiece/manifest.json".into())).unwrap();
    let manifest: Value = serde_json::from_slice(&block_on(stored.bytes()).unwrap()).unwrap();
    let shards = manifest["content"]["shards"].as_array().unwrap().iter();
    let checksums = String::from_iter(shards.map(|shard| shard["checksum"].as_str().unwrap()));
    let plan_id = manifest["content"]["plan_id"].as_str().unwrap();
    format!("{plan_id:.8} {:08x}", xxh3_64(checksums.as_bytes()) as u32)
}

#[test]
fn plan_ids_and_shard_bytes_stay() {
    #[rustfmt::skip]
    let jobs = [
        ("82b649e5 15136775", "rows.parquet", "keep=id shard_size=20kB threads=2 overwrite=true"),
        ("421c0712 959bd70a", "rows.parquet", "pack=true whole_documents=true context_size=32 with=position_ids compression=zstd"),
        ("3cf29374 52db9a0e", "rows.arrows", "keep=id overlap=2 max_length=12 with=offset_mapping,source_row padding=none"),
        ("b10a5e18 50355ec4", "rows.txt", "min_tokens=3 max_tokens=15 prefix=query: padding_side=left keep_blank_lines=true"),
        ("8262175d cb951308", "rows.json", "keep=n,o on_null=empty"),
        ("93261a0a 2c81722d", "rows.tsv", "keep=n,score on_bad_row=skip"),
        ("4ce326ae 67fddcd2", "rows.tsv", "keep=n label_column=score types=n=int on_bad_row=skip"),
        ("4e56637c d3de7ae8", "reviews.csv", "template={id}:{text} label_column=label keep=id"),
        ("4678c6a7 b9b00d51", "topics.csv", "label_column=topic"),
        ("f363a26f 1833e989", "topics.csv", "label_column=topic label_separator=,"),
        ("a39050f8 f24b382e", "search.jsonl", "columns=query,passage prefixes=q:,p:"),
        ("c2a15751 8135c8a3", "tags.jsonl", "column=words label_column=tags with=word_ids"),
        ("2cc23d58 dc9f3492", "places.conll", "label_column=tags overlap=1 context_size=6"),
        ("ab063815 aaf1d676", "squad.json", "input_format=squad column=question pair_column=context answer_column=answers keep=id,title context_size=24 truncation=only_second overlap=4"),
    ];
    let found = jobs.map(|(_, name, options)| outcome(name, options));
    assert_eq!(found, jobs.map(|(expected, ..)| expected));
}
