//! The header of NumPy's `.npy` format, for arrays of plain numbers.

use ninf_model::{MAX_RANK, Number};

pub(crate) const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy itself refuses headers over 10,000 bytes.
pub(crate) const LONGEST: usize = 64 << 10;

pub(super) const NOT_NPY: &str = "it is not in the .npy format; write it with `numpy.save`";

const TYPES: [(&str, Number); 13] = [
    ("b1", Number::Bool),
    ("i1", Number::I8),
    ("u1", Number::U8),
    ("i2", Number::I16),
    ("u2", Number::U16),
    ("i4", Number::I32),
    ("u4", Number::U32),
    ("i8", Number::I64),
    ("u8", Number::U64),
    ("f4", Number::F32),
    ("f8", Number::F64),
    ("c8", Number::C32),
    ("c16", Number::C64),
];

#[derive(Debug, PartialEq)]
pub(crate) struct Header {
    pub number: Number,
    /// The elements are `float16`, for which `number` is `F32`.
    pub is_half: bool,
    pub is_big_endian: bool,
    pub shape: Vec<usize>,
    pub is_fortran: bool,
    /// Where the numbers start.
    pub len: usize,
}

/// Where the header's text is, going by a file's first 12 bytes.
pub(crate) fn text_span(start: &[u8]) -> Option<std::ops::Range<usize>> {
    match *start.strip_prefix(MAGIC)? {
        [1, _, a, b, ..] => Some(10..10 + usize::from(u16::from_le_bytes([a, b]))),
        [2 | 3, _, a, b, c, d, ..] => Some(12..12 + u32::from_le_bytes([a, b, c, d]) as usize),
        _ => None,
    }
}

/// Reads the header from the first bytes of a file. An error ends a sentence about the file.
pub(crate) fn parse(start: &[u8]) -> Result<Header, String> {
    let broken = || "its .npy header is cut short or malformed".to_owned();
    let rest = start.strip_prefix(MAGIC).ok_or(NOT_NPY)?;
    if let [version @ 4..=255, ..] = rest {
        return Err(format!("it has version {version} of the .npy format"));
    }
    let span = text_span(start).ok_or_else(broken)?;
    let (len, text) = (span.end, start.get(span).ok_or_else(broken)?);
    let text = String::from_utf8_lossy(text);
    let text = text.replace('"', "'").replace(char::is_whitespace, "");
    let field = |name: &str| Some(text.split_once(&format!("'{name}':"))?.1);

    let descr = field("descr").ok_or_else(broken)?;
    let descr = descr
        .strip_prefix('\'')
        .and_then(|it| it.split('\'').next());
    let descr = descr.ok_or("its elements are records; save each field as an array")?;
    let code = descr.trim_start_matches(['<', '|', '=', '>']);
    let is_half = code == "f2";
    let known = TYPES.iter().find(|it| it.0 == code).map(|it| it.1);
    let Some(number) = known.or(is_half.then_some(Number::F32)) else {
        let descr: String = descr.escape_debug().take(20).collect();
        return Err(format!(
            "its dtype is `{descr}`, which no routine takes; convert it with `astype`"
        ));
    };
    let is_fortran = match field("fortran_order").and_then(|it| it.split([',', '}']).next()) {
        Some("True") => true,
        Some("False") => false,
        _ => return Err(broken()),
    };
    let sizes = field("shape").and_then(|it| Some(it.strip_prefix('(')?.split_once(')')?.0));
    let shape: Vec<usize> = (sizes.ok_or_else(broken)?.split_terminator(','))
        // Python 2 wrote long integers with an `L`.
        .map(|size| size.trim_end_matches('L').parse().map_err(|_| broken()))
        .collect::<Result<_, _>>()?;
    if shape.len() > MAX_RANK {
        return Err(format!("it has over {MAX_RANK} dimensions"));
    }
    Ok(Header {
        number,
        is_half,
        is_big_endian: descr.starts_with('>') && number.size() > 1,
        is_fortran: is_fortran && shape.len() > 1,
        shape,
        len,
    })
}

/// NumPy's name for a type, if it has one.
pub(crate) fn dtype(number: Number) -> Option<String> {
    let order = if number.size() == 1 { '|' } else { '<' };
    Some(format!(
        "{order}{}",
        TYPES.iter().find(|it| it.1 == number)?.0
    ))
}

/// The header that `numpy.save` would write, or `None` for a type that NumPy lacks.
pub(crate) fn header(number: Number, shape: &[usize], is_fortran: bool) -> Option<Vec<u8>> {
    let (dtype, fortran) = (dtype(number)?, if is_fortran { "True" } else { "False" });
    let sizes = Vec::from_iter(shape.iter().map(usize::to_string)).join(", ");
    let sizes = sizes + if shape.len() == 1 { "," } else { "" };
    let text = format!("{{'descr': '{dtype}', 'fortran_order': {fortran}, 'shape': ({sizes}), }}");
    // The numbers start at a multiple of 64, after 10 bytes, the text and a line end.
    let len = (10 + text.len() + 1).next_multiple_of(64) - 10;
    let text = format!("{text:0$}\n", len - 1);
    Some([MAGIC, &[1, 0], &(len as u16).to_le_bytes(), text.as_bytes()].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_written_header_is_read_back() {
        for (shape, is_fortran) in [
            (&[][..], false),
            (&[7], false),
            (&[2, 0, 3], false),
            (&[2, 3], true),
        ] {
            let bytes = header(Number::C64, shape, is_fortran).unwrap();
            let expected = Header {
                number: Number::C64,
                is_half: false,
                is_big_endian: false,
                shape: shape.to_vec(),
                is_fortran,
                len: bytes.len(),
            };
            assert_eq!(parse(&bytes), Ok(expected));
            assert_eq!(bytes.len() % 64, 0);
        }
    }

    #[test]
    fn a_damaged_header_is_refused_without_a_panic() {
        let (whole, mut random) = (
            header(Number::F64, &[3, 4], false).unwrap(),
            fastrand::Rng::with_seed(1),
        );
        assert!((MAGIC.len()..whole.len()).all(|len| parse(&whole[..len]).is_err()));
        let mut is_refused = || {
            let mut bytes = whole.clone();
            bytes[random.usize(MAGIC.len()..70)] = random.u8(..);
            parse(&bytes).is_err()
        };
        assert!((0..2000).filter(|_| is_refused()).count() > 1000);
    }
}
