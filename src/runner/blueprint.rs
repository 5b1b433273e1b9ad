//! All that turns a job's input into row groups.

use std::sync::Arc;

use super::labels::{LabelKind, Labeller};
use super::plan_file::PlanFile;
use super::schema;
use super::settings::JobSettings;
use super::shape::Shape;
use crate::error::Result;
use crate::shards::cutter::CuttingRules;
use crate::shards::format::{ShardColumns, ShardFormat};
use crate::shards::manifest::FormatVersion;
use crate::shards::packer::Packing;
use crate::source::FEATURES_KEY;
use crate::tokenizer::Tokenizer;

pub(super) struct Blueprint {
    pub tokenizer: Tokenizer,
    pub settings: JobSettings,
    pub shape: Shape,
    pub labeller: Option<Labeller>,
    pub has_word_labels: bool,
    pub format: Arc<ShardFormat>,
    pub cutting: CuttingRules,
    /// A run of an earlier version goes on by that version's rules.
    pub version: FormatVersion,
}

impl Blueprint {
    pub fn new(tokenizer: Tokenizer, plan: &PlanFile, version: FormatVersion) -> Result<Self> {
        let settings = plan.settings()?;
        let labels = plan.label_scheme(&settings);
        let has_word_labels = labels
            .as_ref()
            .is_some_and(|labels| labels.kind == LabelKind::Words);
        let mut shape = Shape::new(&settings, &tokenizer)?;
        // Answers and the labels of words find their tokens by spans.
        shape.layouts[0].spans |= has_word_labels || settings.answer_column.is_some();
        let is_first_version = version == FormatVersion::First;
        let columns = ShardColumns {
            kept: plan.kept_fields()?,
            texts: settings.text_names(),
            extras: schema::extra_fields(&settings, labels.as_ref()),
        };
        let mut format = ShardFormat::new(columns, tokenizer.vocab_size(), settings.compression)?;
        if let Some(features) = labels.as_ref().and_then(|labels| labels.features()) {
            format = format.with_metadata(FEATURES_KEY, features.to_string());
        }
        if settings.options.overlap.is_some() && !is_first_version {
            format = format.with_repeated_values();
        }
        let cutting = CuttingRules {
            pad: shape.pad,
            shard_size: settings.shard_size,
            packing: settings.pack.then_some(Packing {
                length: shape.context_size,
                keeps_documents: settings.whole_documents,
            }),
            splits_windows: !is_first_version,
        };
        Ok(Self {
            tokenizer,
            settings,
            shape,
            labeller: labels.map(Labeller::new),
            has_word_labels,
            format: Arc::new(format),
            cutting,
            version,
        })
    }
}
