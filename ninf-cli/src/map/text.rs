//! A private copy of the input with Unix line ends, so that every pass reads the same.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::{FileExt, FileTypeExt};
use std::path::Path;

use encoding_rs::{DecoderResult, Encoding, UTF_8};

/// Stands for bytes that are not in the table's encoding. No UTF-8 has it, so its row is refused.
pub const MALFORMED: u8 = 0xff;

pub struct Text {
    file: File,
    /// What it was converted from. Without a byte-order mark or an option, it has the file's bytes.
    pub encoding: Option<&'static Encoding>,
}

/// Reads a [`Text`] from a position of its own.
pub struct Cursor<'t>(&'t File, u64);

impl Text {
    /// The copy is an unnamed file in `folder`.
    pub fn load(path: &Path, given: Option<&'static Encoding>, folder: &Path) -> io::Result<Self> {
        let source = File::open(path)?;
        let kind = source.metadata()?.file_type();
        if kind.is_char_device() || kind.is_block_device() {
            return Err(io::Error::other("it is a device"));
        }
        let mut start = Vec::new();
        (&source).take(3).read_to_end(&mut start)?;
        let mark = Encoding::for_bom(&start);
        let encoding = mark.map(|found| found.0).or(given);
        let source = start[mark.map_or(0, |found| found.1)..].chain(source);
        let mut file = tempfile::tempfile_in(folder)?;
        let foreign = encoding.filter(|&it| it != UTF_8);
        copy(
            BufReader::with_capacity(64 << 10, source),
            foreign,
            &mut file,
        )?;
        Ok(Self { file, encoding })
    }

    /// A table whose one column counts from 0.
    pub fn counting(column: &str, count: u32, folder: &Path) -> io::Result<Self> {
        let mut out = io::BufWriter::new(tempfile::tempfile_in(folder)?);
        writeln!(out, "{column}")?;
        (0..count).try_for_each(|number| writeln!(out, "{number}"))?;
        let (file, encoding) = (out.into_inner()?, None);
        Ok(Self { file, encoding })
    }

    pub fn from(&self, offset: u64) -> Cursor<'_> {
        Cursor(&self.file, offset)
    }
}

impl Read for Cursor<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read_at(buffer, self.1)?;
        self.1 += count as u64;
        Ok(count)
    }
}

fn copy(
    mut from: impl BufRead,
    encoding: Option<&'static Encoding>,
    to: &mut File,
) -> io::Result<()> {
    let mut decoder = encoding.map(Encoding::new_decoder_without_bom_handling);
    let (mut piece, mut after_return) = (Vec::new(), false);
    loop {
        let bytes = from.fill_buf()?;
        let (is_last, mut used, mut is_sound) = (bytes.is_empty(), bytes.len(), true);
        piece.clear();
        if let Some(decoder) = &mut decoder {
            piece.resize(3 * used + 16, 0);
            let (result, read, written) =
                decoder.decode_to_utf8_without_replacement(bytes, &mut piece, is_last);
            (used, is_sound) = (read, !matches!(result, DecoderResult::Malformed(..)));
            piece.truncate(written);
            piece.extend((!is_sound).then_some(MALFORMED));
        } else {
            piece.extend_from_slice(bytes);
        }
        piece.retain_mut(|byte| {
            let follows_return = std::mem::replace(&mut after_return, *byte == b'\r');
            *byte = if after_return { b'\n' } else { *byte };
            after_return || !(follows_return && *byte == b'\n')
        });
        to.write_all(&piece)?;
        from.consume(used);
        if is_last || !is_sound {
            return Ok(());
        }
    }
}
