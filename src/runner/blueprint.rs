//! All that turns a job's input into row groups.

use std::sync::Arc;

use arrow_schema::Field;

use super::settings::{JobSettings, Shape};
use crate::error::Result;
use crate::shards::cutter::CuttingRules;
use crate::shards::format::ShardFormat;
use crate::shards::manifest::FormatVersion;
use crate::tokenizer::Tokenizer;

pub(super) struct Blueprint {
    pub tokenizer: Tokenizer,
    pub settings: JobSettings,
    pub shape: Shape,
    pub format: Arc<ShardFormat>,
    pub cutting: CuttingRules,
    /// A run of an earlier version goes on by that version's rules.
    pub version: FormatVersion,
}

impl Blueprint {
    pub fn new(
        tokenizer: Tokenizer,
        settings: JobSettings,
        kept: Vec<Field>,
        version: FormatVersion,
    ) -> Result<Self> {
        let shape = settings.shape(&tokenizer)?;
        let is_first_version = version == FormatVersion::First;
        let extras = settings.extra_fields();
        let mut format =
            ShardFormat::new(kept, extras, tokenizer.vocab_size(), settings.compression)?;
        if settings.options.overlap.is_some() && !is_first_version {
            format = format.with_repeated_values();
        }
        let cutting = CuttingRules {
            pad: shape.pad,
            shard_size: settings.shard_size,
            packed_length: settings.pack.then_some(shape.layout.context_size),
            splits_windows: !is_first_version,
        };
        Ok(Self {
            tokenizer,
            settings,
            shape,
            format: Arc::new(format),
            cutting,
            version,
        })
    }
}
