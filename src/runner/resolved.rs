//! A stored plan with its settings read and its tokenizer applied: all that turns its input into row groups.

use std::sync::Arc;

use super::labels::{LabelKind, LabelScheme, Labeller};
use super::options::JobSettings;
use super::schema;
use super::shape::RowShape;
use crate::error::Result;
use crate::run::manifest::ColumnEntry;
use crate::run::plan::{PlanFile, decode_fields};
use crate::shard::cutter::CuttingRules;
use crate::shard::format::{ShardColumns, ShardFormat};
use crate::shard::packer::Packing;
use crate::source::FEATURES_KEY;
use crate::tokenizer::Tokenizer;

pub(super) struct ResolvedPlan {
    pub tokenizer: Tokenizer,
    pub settings: JobSettings,
    pub shape: RowShape,
    pub labeller: Option<Labeller>,
    pub has_word_labels: bool,
    pub format: Arc<ShardFormat>,
    pub cutting: CuttingRules,
}

impl ResolvedPlan {
    pub fn new(tokenizer: Tokenizer, plan: &PlanFile) -> Result<Self> {
        let settings = JobSettings::of(plan)?;
        let labels = LabelScheme::of(plan)?;
        let has_word_labels = labels
            .as_ref()
            .is_some_and(|labels| labels.kind == LabelKind::Words);
        let mut shape = RowShape::new(&settings, &tokenizer)?;
        // Answers and the labels of words find their tokens by spans.
        shape.layouts[0].spans |= has_word_labels || settings.answer_column.is_some();
        let columns = ShardColumns {
            kept: decode_fields(&plan.kept_schema)?,
            texts: settings.text_names(),
            extras: schema::extra_fields(&settings, labels.as_ref()),
        };
        let mut format = ShardFormat::new(columns, tokenizer.vocab_size(), settings.compression)?;
        if let Some(features) = labels.as_ref().and_then(|labels| labels.features()) {
            format = format.with_metadata(FEATURES_KEY, features.to_string());
        }
        if settings.options.overlap.is_some() {
            format = format.with_repeated_values();
        }
        let cutting = CuttingRules {
            pad: shape.pad,
            shard_size: settings.shard_size,
            packing: settings.pack.then_some(Packing {
                length: shape.context_size,
                keeps_documents: settings.whole_documents,
            }),
        };
        let labeller = labels.map(|labels| Labeller::new(labels, settings.on_null));
        Ok(Self {
            tokenizer,
            settings,
            shape,
            labeller,
            has_word_labels,
            format: Arc::new(format),
            cutting,
        })
    }

    pub fn columns(&self) -> Vec<ColumnEntry> {
        let fields = self.format.schema.fields().iter();
        fields.map(|field| ColumnEntry::of(field)).collect()
    }
}
