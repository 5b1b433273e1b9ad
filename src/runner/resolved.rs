//! A stored plan with its settings read and its tokenizer applied: all that turns its input into row groups.

use std::sync::Arc;

use serde_json::{Map, json};

use super::hold_out::SplitFilter;
use super::layouts::RowLayouts;
use super::options::JobSettings;
use super::schema;
use super::targets::Target;
use super::targets::labels::LabelScheme;
use crate::error::Result;
use crate::run::manifest::ColumnEntry;
use crate::run::plan::{PlanFile, decode_fields};
use crate::shard::cutter::CuttingRules;
use crate::shard::format::{ShardColumns, ShardFormat};
use crate::shard::packer::Packing;
use crate::source::FEATURES_KEY;
use crate::tokenizer::Tokenizer;
use crate::tokenizer::rows::Pad;

pub(super) struct ResolvedPlan {
    pub tokenizer: Tokenizer,
    pub settings: JobSettings,
    pub layouts: RowLayouts,
    pub targets: Vec<Box<dyn Target>>,
    /// For the manifest and the summary, which name the classes.
    pub labels: Option<LabelScheme>,
    pub format: Arc<ShardFormat>,
    pub cutting: CuttingRules,
    pub split_filter: Option<SplitFilter>,
}

impl ResolvedPlan {
    pub fn new(tokenizer: Tokenizer, plan: &PlanFile) -> Result<Self> {
        let settings = JobSettings::of(plan)?;
        let mut targets = settings.targets();
        for target in &mut targets {
            if let Some(decision) = plan.decisions.get(target.noun().plural) {
                target.adopt(decision)?;
            }
        }
        let mut layouts = RowLayouts::new(&settings, &tokenizer)?;
        layouts.texts[0].spans |= targets.iter().any(|target| target.points_at_tokens());
        let columns = ShardColumns {
            kept: decode_fields(&plan.kept_schema)?,
            texts: settings.text_names(),
            extras: schema::extra_fields(&settings, &targets),
        };
        let mut format = ShardFormat::new(columns, tokenizer.vocab_size(), settings.compression)?;
        let features = targets.iter().filter_map(|target| target.feature());
        let features = Map::from_iter(features.map(|(column, feature)| (column.into(), feature)));
        if !features.is_empty() {
            let metadata = json!({"info": {"features": features}});
            format = format.with_metadata(FEATURES_KEY, metadata.to_string());
        }
        if settings.writes_windows() {
            format = format.with_repeated_values();
        }
        let cutting = CuttingRules {
            // A window that is to be packed gets no padding of its own.
            pads: if settings.pack {
                vec![Pad::NONE]
            } else {
                layouts.pads.clone()
            },
            shard_size: settings.shard_size,
            packing: settings.pack.then_some(Packing {
                length: layouts.context_sizes[0],
                keeps_documents: settings.whole_documents,
                takes_windows: settings.options.overlap.is_some(),
            }),
        };

        Ok(Self {
            split_filter: SplitFilter::of(&settings)?,
            tokenizer,
            settings,
            layouts,
            targets,
            labels: LabelScheme::of(plan)?,
            format: Arc::new(format),
            cutting,
        })
    }

    pub fn columns(&self) -> Vec<ColumnEntry> {
        let fields = self.format.schema.fields().iter();
        fields.map(|field| ColumnEntry::of(field)).collect()
    }
}
