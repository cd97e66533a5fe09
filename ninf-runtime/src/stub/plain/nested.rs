//! Reads a value that has a `Some(None)` or a `Some(())`.
//!
//! CBOR spells `Some(x)` as `x`, and both `None` and `()` as null. So a `Some` that would be null
//! is written with a tag. ciborium's own reader passes over tags, and this one does not.

use ciborium::Value;
use serde::de::value::{Error, MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{Deserializer, Error as _, IntoDeserializer, Visitor};

/// The tag of such a `Some`. It is in CBOR's range for anyone's use.
pub(super) const SOME: u64 = u64::from_be_bytes(*b"NinfSome");

/// Whether the bytes may have that tag. If they only seem to, the result is the same.
pub(crate) fn may_have_tag(bytes: &[u8]) -> bool {
    /// This starts a tag of eight bytes. In UTF-8, no letter can follow it.
    const HEAD: u8 = 0xdb;
    (bytes.windows(9)).any(|it| it[0] == HEAD && it[1..] == SOME.to_be_bytes())
}

pub(super) struct Tree<'a>(pub &'a Value);

impl<'a> IntoDeserializer<'_> for Tree<'a> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

fn pairs<'de, 'a>(
    pairs: &'a [(Value, Value)],
) -> MapDeserializer<'de, impl Iterator<Item = (Tree<'a>, Tree<'a>)>, Error> {
    MapDeserializer::new(pairs.iter().map(|(key, value)| (Tree(key), Tree(value))))
}

impl<'de> Deserializer<'de> for Tree<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Value::Tag(SOME, inner) => visitor.visit_some(Tree(inner)),
            // These are CBOR's integers beyond 64 bits.
            Value::Tag(2, _) => visitor.visit_u128(self.0.deserialized().map_err(Error::custom)?),
            Value::Tag(3, _) => visitor.visit_i128(self.0.deserialized().map_err(Error::custom)?),
            Value::Tag(_, inner) => Tree(inner).deserialize_any(visitor),
            Value::Integer(it) => match (u64::try_from(*it), i64::try_from(*it)) {
                (Ok(it), _) => visitor.visit_u64(it),
                (_, Ok(it)) => visitor.visit_i64(it),
                _ => visitor.visit_i128((*it).into()),
            },
            Value::Float(it) => visitor.visit_f64(*it),
            Value::Bool(it) => visitor.visit_bool(*it),
            Value::Text(it) => visitor.visit_str(it),
            Value::Bytes(it) => visitor.visit_bytes(it),
            Value::Array(items) => {
                SeqDeserializer::new(items.iter().map(Tree)).deserialize_any(visitor)
            }
            Value::Map(items) => pairs(items).deserialize_any(visitor),
            _ => visitor.visit_unit(),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Value::Null => visitor.visit_none(),
            Value::Tag(SOME, inner) => visitor.visit_some(Tree(inner)),
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self.0 {
            Value::Text(variant) => visitor.visit_enum(variant.as_str().into_deserializer()),
            Value::Map(items) => visitor.visit_enum(MapAccessDeserializer::new(pairs(items))),
            _ => self.deserialize_any(visitor),
        }
    }

    fn is_human_readable(&self) -> bool {
        false
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf
        unit unit_struct seq tuple tuple_struct map struct identifier ignored_any
    }
}
