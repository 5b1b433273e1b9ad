//! Tokens and their ids, in both directions.

use hashbrown::HashTable;
use xxhash_rust::xxh3::xxh3_64;

use crate::error::{Error, Result};

/// Ids fit 22 bits, which the trie and the word cache rely on.
pub(crate) const ID_BITS: u32 = 22;
pub(crate) const MAX_ENTRIES: usize = (1 << ID_BITS) - 1;

const NO_TOKEN: (u32, u32) = (u32::MAX, u32::MAX);

/// All tokens in one string, so that loading allocates next to nothing.
#[derive(Default)]
pub(crate) struct Vocabulary {
    text: String,
    /// By id. A duplicate line of `vocab.txt` leaves an id without a token.
    ranges: Vec<(u32, u32)>,
    ids: HashTable<u32>,
}

impl Vocabulary {
    pub fn with_capacity(tokens: usize) -> Self {
        Self {
            text: String::new(),
            ranges: Vec::with_capacity(tokens),
            ids: HashTable::with_capacity(tokens),
        }
    }

    /// Numbers the tokens from 0.
    pub fn from_tokens(tokens: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        let tokens = tokens.into_iter();
        let mut vocabulary = Self::with_capacity(tokens.size_hint().0.min(MAX_ENTRIES));
        for (id, token) in tokens.enumerate() {
            vocabulary.insert(token.as_ref(), id)?;
        }
        Ok(vocabulary)
    }

    /// Reads `vocab.txt`. As in the reference, lines end at LF alone and lose trailing white space.
    pub fn from_lines(text: &str) -> Result<Self> {
        let lines: Vec<&str> = text
            .trim_start_matches('\u{feff}')
            .lines()
            .take(MAX_ENTRIES + 1)
            .collect();
        match lines[..] {
            [] => return Err(Error::tokenizer("the file is empty")),
            [only] if only.contains('\r') => {
                return Err(Error::tokenizer(
                    "the file's lines end in CR; save it with LF or CRLF",
                ));
            }
            _ => {}
        }
        Self::from_tokens(lines.into_iter().map(str::trim_end))
    }

    /// A token that is there already moves to the new id.
    pub fn insert(&mut self, token: &str, id: usize) -> Result<()> {
        if id >= MAX_ENTRIES || self.text.len() + token.len() >= u32::MAX as usize {
            return Err(Error::tokenizer(format!(
                "id {id} is past the limit of {MAX_ENTRIES} vocabulary entries"
            )));
        }
        if let Some(holder) = self.token(id as u32).filter(|holder| *holder != token) {
            return Err(Error::tokenizer(format!(
                "the tokens {holder:?} and {token:?} both have id {id}"
            )));
        }
        if self.ranges.len() <= id {
            self.ranges.resize(id + 1, NO_TOKEN);
        }
        let Self { text, ranges, ids } = self;
        let bytes_of = |id: &u32| {
            &text.as_bytes()[ranges[*id as usize].0 as usize..ranges[*id as usize].1 as usize]
        };
        // Growing hashes every token again, so it is done seldom.
        if ids.len() == ids.capacity() {
            ids.reserve(3 * ids.len(), |id| xxh3_64(bytes_of(id)));
        }
        let entry = ids.entry(
            xxh3_64(token.as_bytes()),
            |id| bytes_of(id) == token.as_bytes(),
            |id| xxh3_64(bytes_of(id)),
        );
        let earlier = std::mem::replace(entry.or_insert(id as u32).into_mut(), id as u32);
        ranges[earlier as usize] = NO_TOKEN;
        ranges[id] = (text.len() as u32, (text.len() + token.len()) as u32);
        text.push_str(token);
        Ok(())
    }

    /// One more than the highest id.
    pub fn len(&self) -> usize {
        self.ranges.len()
    }

    pub fn has_gaps(&self) -> bool {
        self.ids.len() < self.ranges.len()
    }

    pub fn token(&self, id: u32) -> Option<&str> {
        let &(start, end) = self.ranges.get(id as usize)?;
        self.text.get(start as usize..end as usize)
    }

    pub fn id(&self, token: &str) -> Option<u32> {
        self.ids
            .find(xxh3_64(token.as_bytes()), |&id| {
                self.token(id) == Some(token)
            })
            .copied()
    }

    /// In order of id.
    pub fn entries(&self) -> impl Iterator<Item = (u32, &str)> + Clone {
        (0..self.len() as u32).filter_map(|id| Some((id, self.token(id)?)))
    }
}
