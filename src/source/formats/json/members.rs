//! The keys and values of a JSON object. `serde_json` finds where each value lies, and parses none.

use std::borrow::Cow;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fmt;

use serde::Deserializer;
use serde::de::{MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::error::{Error, Result};
use crate::source::columns::{dotted_splits, folded, position_among};
use crate::source::items::{leading_index, too_short};
use crate::source::json_values::{invalid, parse_string, written_items};

/// This many names are looked for among all of an object's keys. For more, an index of the keys pays.
const SEARCHES_WITHOUT_INDEX: usize = 8;

/// One object at a time. What it has learned of the keys serves the next object, if that has the same.
#[derive(Default)]
pub(in crate::source::formats) struct Members<'a> {
    pub keys: Vec<Cow<'a, str>>,
    values: Vec<&'a str>,
    searches: usize,
    index: KeyIndex<'a>,
    /// The objects among the values that a path has led into, by their places.
    entered: HashMap<usize, Members<'a>>,
}

#[derive(Default)]
struct KeyIndex<'a> {
    keys: Vec<Cow<'a, str>>,
    /// The hash and the place of each key, sorted.
    entries: Vec<(u64, usize)>,
}

/// FNV-1a, of a name in any letter case.
fn hash_of(name: &str) -> u64 {
    let step = |hash: u64, c: char| (hash ^ u64::from(c)).wrapping_mul(0x100_0000_01B3);
    folded(name).fold(0xCBF2_9CE4_8422_2325, step)
}

impl<'a> KeyIndex<'a> {
    fn cover(&mut self, keys: &[Cow<'a, str>]) {
        if self.keys != keys {
            self.keys = keys.to_vec();
            self.entries = keys.iter().map(|key| hash_of(key)).zip(0..).collect();
            self.entries.sort_unstable();
        }
    }

    /// The places of the keys that may be this name, in order.
    fn candidates(&self, name: &str) -> impl Iterator<Item = usize> + Clone {
        let hash = hash_of(name);
        let first = self.entries.partition_point(|&(own, _)| own < hash);
        let alike = self.entries[first..]
            .iter()
            .take_while(move |&&(own, _)| own == hash);
        alike.map(|&(_, at)| at)
    }
}

/// Notes the members of `parsed`, as the same bytes of `original`.
struct Collector<'a, 'b> {
    members: &'b mut Members<'a>,
    original: &'a str,
    parsed: &'b str,
}

impl<'a> Collector<'a, '_> {
    fn original_of(&self, raw: &RawValue) -> &'a str {
        let start = raw.get().as_ptr().addr() - self.parsed.as_ptr().addr();
        &self.original[start..start + raw.get().len()]
    }

    fn run(self) -> serde_json::Result<()> {
        self.members.clear();
        let mut parser = serde_json::Deserializer::from_str(self.parsed);
        parser.deserialize_map(self)?;
        parser.end()
    }
}

impl<'de> Visitor<'de> for Collector<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some((key, value)) = map.next_entry::<&RawValue, &RawValue>()? {
            let key = parse_string(self.original_of(key), &mut 0);
            let value = self.original_of(value);
            self.members.push(key, value);
        }
        Ok(())
    }
}

impl<'a> Members<'a> {
    pub fn clear(&mut self) {
        self.keys.clear();
        self.values.clear();
        self.entered.clear();
        self.searches = 0;
    }

    /// `value` is valid JSON.
    pub fn push(&mut self, key: Cow<'a, str>, value: &'a str) {
        self.keys.push(key);
        self.values.push(value);
    }

    /// Replaces the members with those of `json`.
    pub fn read(&mut self, json: &'a str) -> Result<()> {
        if !json.trim_start().starts_with('{') {
            return Err(Error::data(
                "this is not a JSON object, and each row must be one",
            ));
        }
        let mut read_as = |parsed: &str| {
            let collector = Collector {
                members: self,
                original: json,
                parsed,
            };
            collector.run()
        };
        // An empty list of the same length may stand wherever such a number does, and changes no string's end.
        let masked = || {
            json.replace("-Infinity", "[       ]")
                .replace("Infinity", "[      ]")
                .replace("NaN", "[ ]")
        };
        read_as(json)
            .or_else(|_| read_as(&masked()))
            .map_err(invalid)
    }

    /// The keys whose values are objects, or lists that start with one.
    pub fn keys_of_objects(&self) -> impl Iterator<Item = &Cow<'a, str>> {
        let holds_object =
            |value: &str| value.trim_start_matches(['[', ' ', '\t']).starts_with('{');
        let members = self.keys.iter().zip(&self.values);
        members
            .filter(move |(_, value)| holds_object(value))
            .map(|(key, _)| key)
    }

    /// Counts a search, and says whether the index is ready for it.
    fn begin_search(&mut self) -> bool {
        if self.searches == SEARCHES_WITHOUT_INDEX {
            self.index.cover(&self.keys);
        }
        self.searches += 1;
        self.searches > SEARCHES_WITHOUT_INDEX
    }

    fn position(&mut self, name: &str) -> Result<Option<usize>> {
        match self.begin_search() {
            true => position_among(self.index.candidates(name), &self.keys, name),
            false => position_among(0..self.keys.len(), &self.keys, name),
        }
    }

    /// The last value of just this key.
    pub fn get_exactly(&mut self, name: &str) -> Option<&'a str> {
        let has_index = self.begin_search();
        let is_it = |&at: &usize| self.keys[at] == name;
        let at = match has_index {
            true => self.index.candidates(name).filter(is_it).last(),
            false => (0..self.keys.len()).rfind(is_it),
        };
        Some(self.values[at?])
    }

    /// The value of a key, or else of a path of keys and indexes with dots between them.
    pub fn get(&mut self, name: &str) -> Result<Option<&'a str>> {
        if let Some(at) = self.position(name)? {
            return Ok(Some(self.values[at]));
        }
        for (outer, inner) in dotted_splits(name) {
            let Some(at) = self.position(outer)? else {
                continue;
            };
            let found = match self.values[at].starts_with('{') {
                true => self.enter(at)?.get(inner)?,
                false => within_list(outer, self.values[at], inner)?,
            };
            if found.is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }

    fn enter(&mut self, at: usize) -> Result<&mut Self> {
        Ok(match self.entered.entry(at) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                let mut inner = Self::default();
                inner.read(self.values[at])?;
                place.insert(inner)
            }
        })
    }
}

/// The value at a path that starts with an index, if `json` is a list. `name` is the list's, for a message.
fn within_list<'a>(name: &str, json: &'a str, path: &str) -> Result<Option<&'a str>> {
    let Some((index, rest)) = leading_index(path).filter(|_| json.starts_with('[')) else {
        return Ok(None);
    };
    let item = written_items(json).nth(index);
    let item = item.ok_or_else(|| too_short(name, written_items(json).count(), index))?;
    match rest {
        None => Ok(Some(item)),
        Some(rest) if item.starts_with('{') => {
            let mut object = Members::default();
            object.read(item)?;
            object.get(rest)
        }
        Some(rest) => within_list(name, item, rest),
    }
}
