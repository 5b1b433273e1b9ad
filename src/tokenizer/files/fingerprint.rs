//! A digest of everything that decides a tokenizer's ids and decoded text.
//!
//! Manifests store it, so what goes into it, and in what order, must never change.

use crate::tokenizer::Parts;
use crate::tokenizer::template::Slot;

#[derive(Default)]
struct Digest(Vec<u8>);

impl Digest {
    fn number(&mut self, number: usize) {
        self.0.extend((number as u64).to_le_bytes());
    }

    fn text(&mut self, text: &str) {
        self.0.extend((text.len() as u32).to_le_bytes());
        self.0.extend(text.as_bytes());
    }

    fn flags(&mut self, flags: &[bool]) {
        self.0.extend(flags.iter().map(|&flag| u8::from(flag)));
    }
}

pub(in crate::tokenizer) fn of(parts: &Parts) -> String {
    let mut digest = Digest::default();
    if let Some(engine) = parts.engine.wordpiece() {
        let settings = &engine.settings;
        let normalizer = engine.settings.normalizer;
        digest.text("wordpiece");
        digest.flags(&[
            normalizer.clean_text,
            normalizer.handle_chinese_chars,
            normalizer.strip_accents,
            normalizer.lowercase,
        ]);
        digest.text(&settings.prefix);
        [
            settings.unknown as usize,
            settings.max_word_chars,
            settings.pieces,
        ]
        .into_iter()
        .for_each(|number| digest.number(number));
        digest.flags(&[
            settings.joiner.is_some(),
            settings
                .joiner
                .as_ref()
                .is_some_and(|joiner| joiner.cleanup),
        ]);
        digest.text(settings.joiner.as_ref().map_or("", |joiner| &joiner.prefix));
    }
    if let Some(sections) = parts.engine.sections() {
        digest.text(&sections.normalizer);
        digest.text(&sections.pre_tokenizer);
        digest.text(&sections.decoder);
        digest.text(&sections.model);
    }
    digest.number(parts.vocabulary.len());
    for id in 0..parts.vocabulary.len() as u32 {
        digest.text(parts.vocabulary.token(id).unwrap_or("\0no token"));
    }
    digest.number(parts.added.len());
    for token in &parts.added {
        digest.number(token.id as usize);
        digest.flags(&[
            token.single_word,
            token.lstrip,
            token.rstrip,
            token.normalized,
            token.special,
        ]);
    }
    for slots in [&parts.template.single, &parts.template.pair] {
        digest.number(slots.len());
        for slot in slots {
            let (is_text, which, type_id) = match *slot {
                Slot::Special { id, type_id } => (false, id as usize, type_id),
                Slot::Text { sequence, type_id } => (true, sequence.into(), type_id),
            };
            digest.flags(&[is_text]);
            digest.number(which << 8 | usize::from(type_id));
        }
    }
    digest.flags(&[
        parts.template.trim.is_some(),
        parts
            .template
            .trim
            .is_some_and(|trim| trim.add_prefix_space),
    ]);
    format!("{:032x}", xxhash_rust::xxh3::xxh3_128(&digest.0))
}
