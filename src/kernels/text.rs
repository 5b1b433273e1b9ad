//! Reading texts, lists of words and lists of integers out of Arrow arrays of any layout.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Int8Type, Int16Type, Int32Type, Int64Type, UInt8Type, UInt16Type, UInt32Type, UInt64Type,
};
use arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, BinaryArray, BinaryViewArray, LargeBinaryArray,
    LargeStringArray, StringArray, StringViewArray,
};
use arrow_buffer::NullBuffer;
use arrow_schema::DataType;

use crate::error::{Error, Result};
use crate::tokenizer::text::Text;

enum Values<'a> {
    Utf8(&'a StringArray),
    LargeUtf8(&'a LargeStringArray),
    Utf8View(&'a StringViewArray),
    Binary(&'a BinaryArray),
    LargeBinary(&'a LargeBinaryArray),
    BinaryView(&'a BinaryViewArray),
    Null,
}

/// An array of strings. Bytes are checked to be UTF-8 as they are read.
pub(crate) struct Strings<'a> {
    values: Values<'a>,
    keys: Option<Vec<usize>>,
    nulls: Option<NullBuffer>,
}

impl<'a> Strings<'a> {
    pub fn new(array: &'a dyn Array) -> Result<Self> {
        let dictionary = array.as_any_dictionary_opt();
        let source = dictionary.map_or(array, |dictionary| dictionary.values());
        let values = match source.data_type() {
            DataType::Utf8 => Values::Utf8(source.as_string()),
            DataType::LargeUtf8 => Values::LargeUtf8(source.as_string()),
            DataType::Utf8View => Values::Utf8View(source.as_string_view()),
            DataType::Binary => Values::Binary(source.as_binary()),
            DataType::LargeBinary => Values::LargeBinary(source.as_binary()),
            DataType::BinaryView => Values::BinaryView(source.as_binary_view()),
            DataType::Null => Values::Null,
            other => return Err(Error::usage(format!("expected strings, not {other}"))),
        };
        if source.is_empty() {
            return Ok(Self {
                values: Values::Null,
                keys: None,
                nulls: Some(NullBuffer::new_null(array.len())),
            });
        }
        Ok(Self {
            values,
            keys: dictionary.map(|dictionary| dictionary.normalized_keys()),
            nulls: array.logical_nulls(),
        })
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> Result<Option<&'a str>> {
        let Some(at) = self.place_of(row) else {
            return Ok(None);
        };
        Ok(Some(match self.values {
            Values::Utf8(array) => array.value(at),
            Values::LargeUtf8(array) => array.value(at),
            Values::Utf8View(array) => array.value(at),
            Values::Binary(array) => utf8(array.value(at))?,
            Values::LargeBinary(array) => utf8(array.value(at))?,
            Values::BinaryView(array) => utf8(array.value(at))?,
            Values::Null => return Ok(None),
        }))
    }

    /// The bytes of a row that is not null, which may not be UTF-8.
    #[inline(always)]
    pub fn raw(&self, row: usize) -> Option<&'a [u8]> {
        let at = self.place_of(row)?;
        Some(match self.values {
            Values::Utf8(array) => array.value(at).as_bytes(),
            Values::LargeUtf8(array) => array.value(at).as_bytes(),
            Values::Utf8View(array) => array.value(at).as_bytes(),
            Values::Binary(array) => array.value(at),
            Values::LargeBinary(array) => array.value(at),
            Values::BinaryView(array) => array.value(at),
            Values::Null => return None,
        })
    }

    /// Where a row that is not null stands among the values.
    #[inline(always)]
    fn place_of(&self, row: usize) -> Option<usize> {
        let is_null = self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
        (!is_null).then(|| self.keys.as_ref().map_or(row, |keys| keys[row]))
    }

    /// The bytes of the whole array, or about that.
    fn bytes(&self) -> usize {
        fn span<T: Copy + Into<i64>>(offsets: &[T]) -> usize {
            (offsets[offsets.len() - 1].into() - offsets[0].into()) as usize
        }
        let viewed = |views: &[u128]| views.iter().map(|&view| view as u32 as usize).sum();
        match self.values {
            Values::Utf8(array) => span(array.value_offsets()),
            Values::LargeUtf8(array) => span(array.value_offsets()),
            Values::Utf8View(array) => viewed(array.views()),
            Values::Binary(array) => span(array.value_offsets()),
            Values::LargeBinary(array) => span(array.value_offsets()),
            Values::BinaryView(array) => viewed(array.views()),
            Values::Null => 0,
        }
    }
}

#[inline]
pub(crate) fn utf8(bytes: &[u8]) -> Result<&str> {
    simdutf8::basic::from_utf8(bytes).map_err(|_| {
        let at = std::str::from_utf8(bytes)
            .err()
            .map_or(0, |error| error.valid_up_to());
        Error::data(format!(
            "the text is not valid UTF-8: its byte {} is 0x{:02X}",
            at + 1,
            bytes[at]
        ))
    })
}

/// The rows of any kind of list array.
pub(crate) struct Lists<'a> {
    array: &'a dyn Array,
    pub values: &'a ArrayRef,
}

impl<'a> Lists<'a> {
    pub fn new(array: &'a dyn Array) -> Option<Self> {
        let values = match array.data_type() {
            DataType::List(_) => array.as_list::<i32>().values(),
            DataType::LargeList(_) => array.as_list::<i64>().values(),
            DataType::FixedSizeList(..) => array.as_fixed_size_list().values(),
            _ => return None,
        };
        Some(Self { array, values })
    }

    /// The row's place in `values`.
    pub fn get(&self, row: usize) -> Option<Range<usize>> {
        self.array
            .is_valid(row)
            .then(|| match self.array.data_type() {
                DataType::FixedSizeList(_, size) => {
                    row * *size as usize..(row + 1) * *size as usize
                }
                DataType::List(_) => {
                    let offsets = self.array.as_list::<i32>().value_offsets();
                    offsets[row] as usize..offsets[row + 1] as usize
                }
                _ => {
                    let offsets = self.array.as_list::<i64>().value_offsets();
                    offsets[row] as usize..offsets[row + 1] as usize
                }
            })
    }
}

/// A column of texts, or of lists of words.
pub(crate) struct Texts<'a> {
    strings: Strings<'a>,
    lists: Option<Lists<'a>>,
    words: Vec<&'a str>,
}

impl<'a> Texts<'a> {
    pub fn new(array: &'a dyn Array) -> Result<Self> {
        let lists = Lists::new(array);
        let strings =
            Strings::new(lists.as_ref().map_or(array, |lists| lists.values)).map_err(|_| {
                Error::usage(format!(
                    "text must be strings or lists of words, not {}",
                    array.data_type()
                ))
            })?;
        Ok(Self {
            strings,
            lists,
            words: Vec::new(),
        })
    }

    #[inline]
    pub fn get(&mut self, row: usize) -> Result<Option<Text<'_>>> {
        let Some(lists) = &self.lists else {
            return Ok(self.strings.get(row)?.map(Text::Plain));
        };
        let Some(range) = lists.get(row) else {
            return Ok(None);
        };
        self.words.clear();
        for at in range {
            // A null word keeps its index and yields no token.
            self.words.push(self.strings.get(at)?.unwrap_or_default());
        }
        Ok(Some(Text::Words(&self.words)))
    }

    /// The strings, unless they are words or come from a dictionary.
    pub fn plain(&self) -> Option<&Strings<'a>> {
        (self.lists.is_none() && self.strings.keys.is_none()).then_some(&self.strings)
    }

    /// In a dictionary array, rows with equal keys have equal texts.
    #[inline]
    pub fn key(&self, row: usize) -> Option<usize> {
        self.strings
            .keys
            .as_ref()
            .filter(|_| self.lists.is_none())
            .map(|keys| keys[row])
    }

    pub fn bytes(&self) -> usize {
        self.strings.bytes()
    }
}

/// An array of integers of any width.
pub(crate) struct Integers<'a>(&'a dyn Array);

impl<'a> Integers<'a> {
    pub fn new(array: &'a dyn Array) -> Option<Self> {
        (array.data_type().is_integer() || array.data_type().is_null()).then_some(Self(array))
    }

    /// A value past `i64` saturates, which no vocabulary and no label reaches.
    pub fn get(&self, at: usize) -> Option<i64> {
        fn read<T: ArrowPrimitiveType<Native: TryInto<i64>>>(
            array: &dyn Array,
            at: usize,
        ) -> Option<i64> {
            let array = array.as_primitive::<T>();
            array
                .is_valid(at)
                .then(|| array.value(at).try_into().unwrap_or(i64::MAX))
        }
        match self.0.data_type() {
            DataType::Int32 => read::<Int32Type>(self.0, at),
            DataType::Int64 => read::<Int64Type>(self.0, at),
            DataType::Int16 => read::<Int16Type>(self.0, at),
            DataType::Int8 => read::<Int8Type>(self.0, at),
            DataType::UInt64 => read::<UInt64Type>(self.0, at),
            DataType::UInt32 => read::<UInt32Type>(self.0, at),
            DataType::UInt16 => read::<UInt16Type>(self.0, at),
            DataType::UInt8 => read::<UInt8Type>(self.0, at),
            _ => None,
        }
    }
}

/// A column of lists of integers. A column of the null type counts as one.
pub(crate) struct IntegerLists<'a>(Option<(Lists<'a>, Integers<'a>)>);

impl<'a> IntegerLists<'a> {
    pub fn new(array: &'a dyn Array, what: &str) -> Result<Self> {
        let typed = Lists::new(array)
            .and_then(|lists| Integers::new(lists.values).map(|values| (lists, values)));
        if typed.is_none() && !array.data_type().is_null() {
            return Err(Error::usage(format!(
                "{what} must be lists of integers, not {}",
                array.data_type()
            )));
        }
        Ok(Self(typed))
    }

    pub fn get(&self, row: usize) -> Option<impl ExactSizeIterator<Item = Option<i64>>> {
        let (lists, values) = self.0.as_ref()?;
        Some(lists.get(row)?.map(|at| values.get(at)))
    }
}
