//! What a job leaves to its model's files: the context size, casing, the space before split words, the first
//! position and the end token. An earlier run that the job continues, or is to be like, has decided those already.

use arrow_schema::DataType;

use super::options::JobSettings;
use super::planning::SurveyedJob;
use crate::error::{Error, Result};
use crate::options::Extra;
use crate::run::plan::PlanFile;
use crate::tokenizer::Tokenizer;

/// A run whose decisions hold for a job with the same tokenizer.
#[derive(Clone)]
pub(super) struct Precedent {
    fingerprint: String,
    pub settings: JobSettings,
}

impl Precedent {
    pub fn of(plan: &PlanFile) -> Result<Self> {
        Ok(Self {
            fingerprint: plan.tokenizer.fingerprint.clone(),
            settings: JobSettings::of(plan)?,
        })
    }

    /// The tokenizer with the run's casing. `None` if it is not the run's even then.
    pub fn recognize(&self, tokenizer: &Tokenizer) -> Result<Option<Tokenizer>> {
        let is_the_runs = |tokenizer: &Tokenizer| tokenizer.fingerprint() == self.fingerprint;
        if is_the_runs(tokenizer) {
            return Ok(Some(tokenizer.clone()));
        }
        Ok(tokenizer.with_usual_casing()?.filter(is_the_runs))
    }
}

/// Fills in what the model decides, or `earlier` has.
pub(super) fn decide(
    settings: &mut JobSettings,
    tokenizer: &Tokenizer,
    earlier: Option<&JobSettings>,
) -> Result<()> {
    let earlier_size = earlier.and_then(|run| run.options.context_size);
    // Any other size was requested, and a job that does not request it is another job.
    if settings.options.context_size.is_none()
        && earlier_size == tokenizer.context().by_tokenizer_config
    {
        settings.options.context_size = earlier_size;
    }

    settings.space_split_words =
        tokenizer.spaces_split_words() && earlier.is_none_or(|run| run.space_split_words);

    let has_positions = |run: &JobSettings| run.options.wants(Extra::PositionIds);
    settings.first_position = match earlier {
        _ if !has_positions(settings) => None,
        Some(run) if has_positions(run) => run.first_position,
        _ => Some(tokenizer.first_position()),
    };

    let packs_alike = |run: &JobSettings| {
        run.pack && run.options.add_special_tokens == settings.options.add_special_tokens
    };
    settings.end_token = match (settings.end_token.take(), earlier) {
        (Some(named), _) => Some(named),
        _ if !settings.pack => None,
        (None, Some(run)) if packs_alike(run) => run.end_token.clone(),
        _ => missing_end_token(settings, tokenizer)?.map(String::from),
    };
    Ok(())
}

/// What an earlier run has decided otherwise than a new one would, for people to read. `given` is the tokenizer
/// before it was [recognized](Precedent::recognize).
pub(super) fn departures(job: &SurveyedJob, given: &Tokenizer) -> Vec<String> {
    let SurveyedJob {
        settings,
        tokenizer,
        ..
    } = *job;
    let mut texts = job
        .inputs
        .iter()
        .flat_map(|input| &input.description.types[..settings.first_target_place()]);
    let has_split_words = texts.any(DataType::is_nested);
    let lacks_spaces =
        has_split_words && tokenizer.spaces_split_words() && !settings.space_split_words;
    let has_other_positions = settings.first_position.unwrap_or(0) != tokenizer.first_position();
    let needs_end_token =
        settings.pack && !matches!(missing_end_token(settings, tokenizer), Ok(None));
    let all = [
        (
            tokenizer.fingerprint() != given.fingerprint(),
            "text is lower-cased",
        ),
        (lacks_spaces, "split words get no space before them"),
        (
            settings.options.wants(Extra::PositionIds) && has_other_positions,
            "positions do not start where the model's do",
        ),
        (
            needs_end_token && settings.end_token.is_none(),
            "documents get no end token",
        ),
    ];
    let holding = all.into_iter().filter(|&(holds, _)| holds);
    holding.map(|(_, departure)| departure.into()).collect()
}

/// The model's end token, unless its template puts a token after each text, or that very token before it.
fn missing_end_token<'a>(
    settings: &JobSettings,
    tokenizer: &'a Tokenizer,
) -> Result<Option<&'a str>> {
    if !settings.options.add_special_tokens || tokenizer.separator_id().is_some() {
        return Ok(None);
    }
    let end = tokenizer.end_token();
    let template = settings.input.template.as_deref();
    let marks_documents = tokenizer.start_id().is_some()
        || settings.whole_documents
        || settings.options.wants(Extra::PositionIds)
        || template.is_some_and(|text| !text.starts_with('{') || !text.ends_with('}'));
    if end.is_none() && !marks_documents {
        return Err(Error::usage(format!(
            "the tokenizer {} names no end token, so packed documents would run into each other; name one with \
             ⟦end_token⟧, or pass ⟦add_special_tokens=false⟧ to pack them so",
            tokenizer.name()
        )));
    }
    Ok(end.filter(|&token| Some(token) != tokenizer.start_token()))
}
