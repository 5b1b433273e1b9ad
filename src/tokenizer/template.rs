//! Where special tokens go around one text or two: `post_processor` in `tokenizer.json`.

use serde_json::{Value, json};

use super::vocabulary::Vocabulary;
use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Slot {
    Special { id: u32, type_id: u8 },
    Text { sequence: u8, type_id: u8 },
}

/// RoBERTa's processor takes white space off the ends of offsets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TrimOffsets {
    pub add_prefix_space: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Template {
    pub single: Vec<Slot>,
    /// Empty when the tokenizer has no usable template for pairs.
    pub pair: Vec<Slot>,
    pub trim: Option<TrimOffsets>,
}

fn special(id: u32, type_id: u8) -> Slot {
    Slot::Special { id, type_id }
}

fn text(sequence: u8, type_id: u8) -> Slot {
    Slot::Text { sequence, type_id }
}

impl Template {
    pub fn bare() -> Self {
        Self {
            single: vec![text(0, 0)],
            pair: vec![text(0, 0), text(1, 1)],
            trim: None,
        }
    }

    pub fn bert(start: u32, separator: u32) -> Self {
        let single = vec![special(start, 0), text(0, 0), special(separator, 0)];
        Self {
            pair: [&single[..], &[text(1, 1), special(separator, 1)]].concat(),
            single,
            trim: None,
        }
    }

    pub fn roberta(start: u32, separator: u32) -> Self {
        let single = Self::bert(start, separator).single;
        let second = [special(separator, 0), text(1, 0), special(separator, 0)];
        Self {
            pair: [&single[..], &second].concat(),
            single,
            trim: None,
        }
    }

    /// The same tokens, if any, before and after each text.
    pub fn around_each_text(start: Option<u32>, end: Option<u32>) -> Self {
        let around = |sequence| {
            let start = start.map(|id| special(id, sequence));
            let end = end.map(|id| special(id, sequence));
            [start, Some(text(sequence, sequence)), end]
                .into_iter()
                .flatten()
        };
        Self {
            single: around(0).collect(),
            pair: around(0).chain(around(1)).collect(),
            trim: None,
        }
    }

    pub fn start(&self) -> Option<u32> {
        Self::special_id(self.single.first())
    }

    pub fn separator(&self) -> Option<u32> {
        Self::special_id(
            self.single
                .iter()
                .skip_while(|slot| matches!(slot, Slot::Special { .. }))
                .nth(1),
        )
    }

    fn special_id(slot: Option<&Slot>) -> Option<u32> {
        match slot {
            Some(&Slot::Special { id, .. }) => Some(id),
            _ => None,
        }
    }

    pub fn special_ids(&self) -> impl Iterator<Item = u32> {
        self.single
            .iter()
            .chain(&self.pair)
            .filter_map(|slot| Self::special_id(Some(slot)))
    }

    /// Puts other tokens in the places of the start and separator tokens.
    pub fn replace(&mut self, start: Option<u32>, separator: Option<u32>) {
        let old_start = self.start();
        let old_separator = self.separator();
        for slots in [&mut self.single, &mut self.pair] {
            for (at, slot) in slots.iter_mut().enumerate() {
                match slot {
                    Slot::Special { id, .. } if at == 0 && Some(*id) == old_start => {
                        *id = start.unwrap_or(*id)
                    }
                    Slot::Special { id, .. } if Some(*id) == old_separator => {
                        *id = separator.unwrap_or(*id)
                    }
                    _ => {}
                }
            }
        }
    }

    pub fn from_json(processor: &Value) -> Result<Self> {
        let damaged = || Error::tokenizer("post_processor is damaged");
        let id_of = |name: &str| number(&processor[name][1]).ok_or_else(damaged);
        let flag = |name: &str| processor[name].as_bool().unwrap_or(true);
        let trim = flag("trim_offsets").then(|| TrimOffsets {
            add_prefix_space: flag("add_prefix_space"),
        });
        match processor["type"].as_str() {
            None if processor.is_null() => Ok(Self::bare()),
            Some("BertProcessing") => Ok(Self::bert(id_of("cls")?, id_of("sep")?)),
            Some("RobertaProcessing") => Ok(Self {
                trim,
                ..Self::roberta(id_of("cls")?, id_of("sep")?)
            }),
            Some("ByteLevel") => Ok(Self {
                trim,
                ..Self::bare()
            }),
            Some("TemplateProcessing") => {
                let slots = |name: &str| {
                    parse_slots(&processor[name], &processor["special_tokens"]).ok_or_else(damaged)
                };
                let single = slots("single")?;
                let pair = slots("pair")?;
                if sequences(&single) != [0] {
                    return Err(Error::tokenizer(
                        "post_processor: a template must hold the text exactly once",
                    ));
                }
                Ok(Self {
                    single,
                    pair: if sequences(&pair) == [0, 1] {
                        pair
                    } else {
                        Vec::new()
                    },
                    trim: None,
                })
            }
            Some("Sequence") => {
                Self::chain(processor["processors"].as_array().ok_or_else(damaged)?)
            }
            other => Err(Error::tokenizer(format!(
                "post_processor {:?} is not supported",
                other.unwrap_or("without a type")
            ))),
        }
    }

    fn chain(processors: &[Value]) -> Result<Self> {
        let mut chained = Self::bare();
        for processor in processors {
            let next = Self::from_json(processor)?;
            let adds_slots = |template: &Self| {
                Self {
                    trim: None,
                    ..template.clone()
                } != Self::bare()
            };
            if (adds_slots(&chained) && adds_slots(&next))
                || (chained.trim.is_some() && next.trim.is_some())
            {
                return Err(Error::tokenizer(
                    "post_processor: a Sequence of two templates or two trims is not supported",
                ));
            }
            let trim = chained.trim.or(next.trim);
            chained = Self {
                trim,
                ..if adds_slots(&next) { next } else { chained }
            };
        }
        Ok(chained)
    }

    pub fn to_json(&self, vocabulary: &Vocabulary) -> Value {
        let name = |id: u32| vocabulary.token(id).unwrap_or_default();
        let slots = |slots: &[Slot]| -> Vec<Value> {
            let describe = |slot: &Slot| match *slot {
                Slot::Special { id, type_id } => {
                    json!({"SpecialToken": {"id": name(id), "type_id": type_id}})
                }
                Slot::Text { sequence, type_id } => {
                    json!({"Sequence": {"id": char::from(b'A' + sequence), "type_id": type_id}})
                }
            };
            slots.iter().map(describe).collect()
        };
        let special_tokens: serde_json::Map<_, _> = self
            .special_ids()
            .map(|id| {
                (
                    name(id).into(),
                    json!({"id": name(id), "ids": [id], "tokens": [name(id)]}),
                )
            })
            .collect();
        let template = json!({
            "type": "TemplateProcessing", "single": slots(&self.single), "pair": slots(&self.pair), "special_tokens": special_tokens,
        });
        let Some(TrimOffsets { add_prefix_space }) = self.trim else {
            return template;
        };
        let trim = json!({"type": "ByteLevel", "add_prefix_space": add_prefix_space, "trim_offsets": true, "use_regex": true});
        json!({"type": "Sequence", "processors": [trim, template]})
    }
}

fn number<T: TryFrom<u64>>(value: &Value) -> Option<T> {
    value.as_u64()?.try_into().ok()
}

fn sequences(slots: &[Slot]) -> Vec<u8> {
    let sequence = |slot: &Slot| {
        if let Slot::Text { sequence, .. } = slot {
            Some(*sequence)
        } else {
            None
        }
    };
    let mut found: Vec<u8> = slots.iter().filter_map(sequence).collect();
    found.sort_unstable();
    found
}

fn parse_slots(pieces: &Value, special_tokens: &Value) -> Option<Vec<Slot>> {
    let mut slots = Vec::new();
    for piece in pieces.as_array()? {
        if let Some(piece) = piece.get("Sequence") {
            let sequence = ["A", "B"].iter().position(|name| piece["id"] == *name)?;
            slots.push(text(sequence as u8, number(&piece["type_id"])?));
        } else {
            let piece = &piece["SpecialToken"];
            for id in special_tokens[piece["id"].as_str()?]["ids"].as_array()? {
                slots.push(special(number(id)?, number(&piece["type_id"])?));
            }
        }
    }
    Some(slots)
}
