//! Reads JSON Lines. Values keep their spelling, so that those carried along are not rounded.

use std::collections::HashMap;
use std::fmt;
use std::io::{BufRead, BufReader, Read};

use serde::Deserializer;
use serde::de::{MapAccess, Visitor};
use serde_json::value::RawValue;

use super::table::{MOST_COLUMNS, ROW_LIMIT, Row, Rows, as_text, check_text};
use super::text::Text;

pub const EXTENSIONS: [&str; 3] = ["jsonl", "ndjson", "json"];

type Fields = Vec<(String, Box<RawValue>)>;

/// All keys, in the order in which they first appear.
pub fn keys(text: &Text) -> Result<Vec<Vec<u8>>, String> {
    let (mut keys, mut last_seen) = (Vec::new(), HashMap::new());
    for object in objects(text) {
        let (line, fields) = object?;
        for (key, _) in fields {
            match last_seen
                .get_mut(&key)
                .map(|at| std::mem::replace(at, line))
            {
                Some(at) if at == line => return Err(format!("line {line} has `{key}` twice")),
                Some(_) => {}
                None if keys.len() == MOST_COLUMNS => {
                    return Err(format!("it has more than {MOST_COLUMNS} different keys"));
                }
                None => {
                    last_seen.insert(key.clone(), line);
                    keys.push(key.into_bytes());
                }
            }
        }
    }
    Ok(keys)
}

pub fn rows<'t>(text: &'t Text, keys: &'t [Vec<u8>]) -> Rows<'t> {
    let places: HashMap<_, _> = keys.iter().map(Vec::as_slice).zip(0..).collect();
    Box::new(objects(text).map(move |object| {
        let (number, fields) = object?;
        let mut cells = vec![Vec::new(); keys.len()];
        for (key, value) in fields {
            cells[places[key.as_bytes()]] = value.get().into();
        }
        Ok(Row { number, cells })
    }))
}

fn objects(text: &Text) -> impl Iterator<Item = Result<(u64, Fields), String>> {
    let (mut reader, mut line, mut number) = (BufReader::new(text.from(0)), Vec::new(), 0);
    let mut next = move || loop {
        line.clear();
        number += 1;
        let read = reader.by_ref().take(ROW_LIMIT).read_until(b'\n', &mut line);
        match read.map_err(|error| error.to_string())? as u64 {
            0 => return Ok(None),
            ROW_LIMIT => {
                let limit = ROW_LIMIT >> 20;
                return Err(format!(
                    "line {number} is over {limit} MiB; give arrays as \"@FILE.npy\""
                ));
            }
            _ if line.trim_ascii().is_empty() => continue,
            _ => {}
        }
        check_text(text, &line).map_err(|why| format!("line {number} {why}"))?;
        let json = as_text(line.trim_ascii_end()).map_err(|why| format!("line {number}: {why}"))?;
        let mut parser = serde_json::Deserializer::from_str(json);
        let fields = parser.deserialize_map(Object);
        return match fields.and_then(|fields| parser.end().map(|()| fields)) {
            Ok(fields) => Ok(Some((number, fields))),
            Err(error) => Err(format!(
                "line {number} is not JSON Lines, which has one whole object on each line and \
                 quotes around NaN: {}",
                error.to_string().replace("line 1 column", "character")
            )),
        };
    };
    std::iter::from_fn(move || next().transpose())
}

struct Object;

impl<'de> Visitor<'de> for Object {
    type Value = Fields;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Fields, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}
