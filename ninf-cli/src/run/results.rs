//! The rows' results, which wait on disk until the last has ended and all columns are known.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use ninf_runtime::service::json_fields;
use serde_json::json;

use super::plan::Ended;
use crate::map::numbers::Mark;
use crate::map::output::Output;
use crate::map::table::{MOST_COLUMNS, Table};
use crate::map::{LISTED, Tally};

pub struct Results {
    records: File,
    end: u64,
    /// For each row in turn, the start and the length of its record. Zeros mean that it has none.
    index: File,
    /// Each name that a program has printed, with the first row and place that has it.
    columns: HashMap<String, (usize, usize)>,
}

fn fields(ended: &Ended) -> Vec<(String, String)> {
    json_fields(&ended.object).unwrap_or_default()
}

impl Results {
    pub fn new(folder: &Path) -> io::Result<Self> {
        Ok(Self {
            records: tempfile::tempfile_in(folder)?,
            end: 0,
            index: tempfile::tempfile_in(folder)?,
            columns: HashMap::new(),
        })
    }

    /// Keeps a row's result, with its folder if it has one.
    pub fn put(&mut self, row: usize, mut ended: Ended, folder: Option<&Path>) -> io::Result<()> {
        let mut fields = fields(&ended);
        let new = fields.iter().filter(|it| !self.columns.contains_key(&it.0));
        if self.columns.len() + new.count() > MOST_COLUMNS {
            let why =
                format!("the rows print over {MOST_COLUMNS} names; print a list, or write a file");
            (ended.error, ended.object, fields) = (Some(why), String::new(), Vec::new());
        }
        for (at, (name, _)) in fields.into_iter().enumerate() {
            let first = self.columns.entry(name).or_insert((row, at));
            *first = (row, at).min(*first);
        }
        let record = serde_json::to_vec(&(ended, folder.map(Path::to_string_lossy)))?;
        let place = [self.end, record.len() as u64].map(u64::to_le_bytes);
        self.records.write_all_at(&record, self.end)?;
        self.end += record.len() as u64;
        self.index
            .write_all_at(place.as_flattened(), 16 * row as u64)
    }

    fn get(&self, row: usize) -> io::Result<Option<(Ended, Option<String>)>> {
        let mut place = [[0; 8]; 2];
        self.index
            .read_at(place.as_flattened_mut(), 16 * row as u64)?;
        let [start, length] = place.map(u64::from_le_bytes);
        let mut record = vec![0; length as usize];
        self.records.read_exact_at(&mut record, start)?;
        Ok((length > 0)
            .then(|| serde_json::from_slice(&record))
            .transpose()?)
    }

    /// Writes the table to `file`, in the format of `path`, and lists the first failures.
    pub fn write(&self, file: &File, path: &Path, table: &Table, mark: Mark) -> io::Result<Tally> {
        let mut names = Vec::from_iter(self.columns.keys().map(String::as_str));
        names.sort_by_key(|name| self.columns[*name]);
        let all = [&["status", "stdout", "folder"][..], &names];
        let (mut output, mut tally) =
            (Output::new(file, path, table, all, mark)?, Tally::default());
        for (number, row) in table.rows().enumerate() {
            let row = row.map_err(io::Error::other)?;
            let Some((ended, folder)) = self.get(number)? else {
                tally.unfinished += 1;
                output.write(&row, &[], Some("not finished"))?;
                continue;
            };
            let mut printed = HashMap::<_, _>::from_iter(fields(&ended));
            let own = [json!(ended.status), json!(ended.stdout), json!(folder)];
            let mut cells = Vec::from(own.map(|it| it.to_string()));
            cells.extend((names.iter()).map(|it| printed.remove(*it).unwrap_or("null".into())));
            output.write(&row, &cells, ended.error.as_deref())?;
            if let Some(why) = ended.error {
                tally.failed += 1;
                if tally.failed <= LISTED {
                    eprintln!("{} {}: {why}", table.words().0, row.number);
                }
            }
        }
        output.finish().map(|()| tally)
    }
}
