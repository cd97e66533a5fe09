//! Serialises hash maps and hash sets in a fixed order, so that equal values give equal bytes.
//!
//! Their own order differs in each process, and a journal finds a task by its bytes. Every other
//! collection keeps its order, which may mean something. This also tags each `Some` that would
//! otherwise be read as `None`.

use ciborium::tag::Required;
use serde::ser::{self, Serialize, Serializer};

use super::nested::SOME;

/// CBOR's one spelling of both `None` and `()`.
const NULL: u8 = 0xf6;

/// Wraps a value or a serialiser, so that hashed collections are sorted at any depth.
pub(super) struct Sorted<T>(pub T);

impl<T: Serialize> Serialize for Sorted<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(Sorted(serializer))
    }
}

/// Serde shows a collection's kind only as the type that `collect_map` or `collect_seq` is given.
fn is_hashed<Collection>() -> bool {
    let name = std::any::type_name::<Collection>();
    let outer = name.split_once('<').map_or(name, |parts| parts.0);
    outer.ends_with("::HashMap") || outer.ends_with("::HashSet")
}

/// A key that cannot be encoded fails again, with its error, when it is written.
fn rank(key: &impl Serialize) -> Vec<u8> {
    super::encoding::to_bytes(key).unwrap_or_default()
}

macro_rules! leaves {
    ($($method:ident($($name:ident: $ty:ty),*);)*) => {$(
        fn $method(self, $($name: $ty),*) -> Result<S::Ok, S::Error> {
            self.0.$method($($name),*)
        }
    )*};
}

macro_rules! wrappers {
    ($($method:ident($($name:ident: $ty:ty),*);)*) => {$(
        fn $method<T: Serialize + ?Sized>(self, $($name: $ty,)* value: &T) -> Result<S::Ok, S::Error> {
            self.0.$method($($name,)* &Sorted(value))
        }
    )*};
}

macro_rules! compounds {
    ($($kind:ident = $method:ident($($name:ident: $ty:ty),*);)*) => {$(
        type $kind = Sorted<S::$kind>;

        fn $method(self, $($name: $ty),*) -> Result<Self::$kind, S::Error> {
            self.0.$method($($name),*).map(Sorted)
        }
    )*};
}

type Name = &'static str;

impl<S: Serializer> Serializer for Sorted<S> {
    type Ok = S::Ok;
    type Error = S::Error;

    fn collect_seq<I: IntoIterator<Item: Serialize>>(self, items: I) -> Result<S::Ok, S::Error> {
        let items = items.into_iter().map(Sorted);
        if !is_hashed::<I>() {
            return self.0.collect_seq(items);
        }
        let mut items = Vec::from_iter(items);
        items.sort_by_cached_key(|item| rank(&item.0));
        self.0.collect_seq(items)
    }

    fn collect_map<K, V, I>(self, pairs: I) -> Result<S::Ok, S::Error>
    where
        K: Serialize,
        V: Serialize,
        I: IntoIterator<Item = (K, V)>,
    {
        let pairs = (pairs.into_iter()).map(|(key, value)| (Sorted(key), Sorted(value)));
        if !is_hashed::<I>() {
            return self.0.collect_map(pairs);
        }
        let mut pairs = Vec::from_iter(pairs);
        pairs.sort_by_cached_key(|(key, _)| rank(&key.0));
        self.0.collect_map(pairs)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<S::Ok, S::Error> {
        // The encoding stops where this byte is full, so a big value costs nothing here.
        let mut first = [0];
        if ciborium::into_writer(value, &mut first[..]).is_ok() && first == [NULL] {
            return Required::<_, SOME>(Sorted(value)).serialize(self.0);
        }
        self.0.serialize_some(&Sorted(value))
    }

    fn is_human_readable(&self) -> bool {
        self.0.is_human_readable()
    }

    leaves! {
        serialize_bool(value: bool); serialize_char(value: char);
        serialize_i8(value: i8); serialize_i16(value: i16); serialize_i32(value: i32);
        serialize_i64(value: i64); serialize_i128(value: i128);
        serialize_u8(value: u8); serialize_u16(value: u16); serialize_u32(value: u32);
        serialize_u64(value: u64); serialize_u128(value: u128);
        serialize_f32(value: f32); serialize_f64(value: f64);
        serialize_str(value: &str); serialize_bytes(value: &[u8]);
        serialize_none(); serialize_unit(); serialize_unit_struct(name: Name);
        serialize_unit_variant(name: Name, index: u32, variant: Name);
    }

    wrappers! {
        serialize_newtype_struct(name: Name);
        serialize_newtype_variant(name: Name, index: u32, variant: Name);
    }

    compounds! {
        SerializeSeq = serialize_seq(len: Option<usize>);
        SerializeTuple = serialize_tuple(len: usize);
        SerializeTupleStruct = serialize_tuple_struct(name: Name, len: usize);
        SerializeTupleVariant = serialize_tuple_variant(name: Name, index: u32, variant: Name, len: usize);
        SerializeMap = serialize_map(len: Option<usize>);
        SerializeStruct = serialize_struct(name: Name, len: usize);
        SerializeStructVariant = serialize_struct_variant(name: Name, index: u32, variant: Name, len: usize);
    }
}

macro_rules! parts {
    ($($kind:ident { $($method:ident($($key:ident)?);)* })*) => {$(
        impl<S: ser::$kind> ser::$kind for Sorted<S> {
            type Ok = S::Ok;
            type Error = S::Error;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $($key: Name,)? value: &T) -> Result<(), S::Error> {
                self.0.$method($($key,)? &Sorted(value))
            })*

            fn end(self) -> Result<S::Ok, S::Error> {
                self.0.end()
            }
        }
    )*};
}

parts! {
    SerializeSeq { serialize_element(); }
    SerializeTuple { serialize_element(); }
    SerializeTupleStruct { serialize_field(); }
    SerializeTupleVariant { serialize_field(); }
    SerializeMap { serialize_key(); serialize_value(); }
    SerializeStruct { serialize_field(key); }
    SerializeStructVariant { serialize_field(key); }
}

#[cfg(test)]
mod tests {
    use std::collections::{HashMap, HashSet};

    use super::super::encoding::{from_bytes, to_bytes};

    #[test]
    fn hashed_collections_give_the_same_bytes_each_time() {
        let make = || {
            let set = |k| HashSet::<u32>::from_iter(k..k + 50);
            let map: HashMap<_, _> = (0..50).map(|k| (k.to_string(), set(k))).collect();
            vec![(Some(map), vec![3, 1, 2])]
        };
        let (value, bytes) = (make(), to_bytes(&make()).unwrap());
        assert_eq!(to_bytes(&value).unwrap(), bytes);
        assert_eq!(from_bytes::<Vec<_>>(&bytes).ok(), Some(value));
    }

    #[test]
    fn nested_options_keep_their_depth() {
        let nested = (
            Some(()),
            vec![None, Some(None), Some(Some(None)), Some(Some(Some(246_u8)))],
        );
        assert_eq!(from_bytes(&to_bytes(&nested).unwrap()).ok(), Some(nested));
    }

    #[test]
    fn other_values_keep_their_bytes() {
        use ciborium::Value;
        let pairs = vec![(2.into(), u128::MAX.into()), (1.into(), 1.5.into())];
        let (value, mut plain) = (Value::Tag(99, Value::Map(pairs).into()), Vec::new());
        ciborium::into_writer(&value, &mut plain).unwrap();
        assert_eq!(to_bytes(&value).unwrap(), plain);
    }
}
