//! NumPy's `.npy` files, versions 1 to 3.

use std::io::{self, Write};

use ninf_model::{Number, Order};

use crate::data::Buffer;
use crate::store::npy::{self, MAGIC};
use crate::{Error, ErrorKind, Result, Value};

/// The most rows of an array with no elements. They take no room in the file, but do when printed.
const MAX_EMPTY_ROWS: usize = 1 << 28;

/// Whether these bytes start as a `.npy` file does.
pub fn is_npy(file: &[u8]) -> bool {
    file.starts_with(MAGIC)
}

/// Whether NumPy has this type, so that it can be [written](write()).
pub fn has_type(number: Number) -> bool {
    npy::dtype(number).is_some()
}

/// The array in a whole file's bytes, which may have either order of axes and either byte order.
///
/// Its dtype must be bool, an integer, `float16` to `float64`, `complex64` or `complex128`.
/// `float16` becomes `f32`.
pub fn read(file: &[u8]) -> Result<Value> {
    let refuse = |why| Error::new(ErrorKind::File, why);
    let header = npy::parse(file).map_err(refuse)?;
    let (number, shape, data) = (header.number, &header.shape, &file[header.len..]);
    let size = if header.is_half { 2 } else { number.size() };
    if (shape.iter()).try_fold(size, |bytes, &count| bytes.checked_mul(count)) != Some(data.len()) {
        return Err(refuse(format!(
            "it has {} bytes of data, which does not match its shape {shape:?} of {size}-byte elements",
            data.len()
        )));
    }
    let rows = (shape.iter()).fold(1, |rows: usize, &count| rows.saturating_mul(count.max(1)));
    if data.is_empty() && rows > MAX_EMPTY_ROWS {
        let why = format!("its shape {shape:?} has over {MAX_EMPTY_ROWS} empty rows");
        return Err(refuse(why));
    }
    let mut value = Value::zeroed(number, header.shape.clone(), order(&header))?;
    let bytes = value.bytes_mut();
    if header.is_half {
        for (place, &bits) in bytes.as_chunks_mut().0.iter_mut().zip(data.as_chunks().0) {
            let half = match header.is_big_endian {
                true => half::f16::from_be_bytes(bits),
                false => half::f16::from_le_bytes(bits),
            };
            *place = half.to_f32().to_le_bytes();
        }
        return Ok(value);
    }
    bytes.copy_from_slice(data);
    if header.is_big_endian {
        let parts = if matches!(number, Number::C32 | Number::C64) {
            2
        } else {
            1
        };
        bytes.chunks_mut(size / parts).for_each(<[u8]>::reverse);
    } else if number == Number::Bool {
        bytes.iter_mut().for_each(|it| *it = (*it != 0).into());
    }
    Ok(value)
}

fn order(header: &npy::Header) -> Order {
    match header.is_fortran {
        true => Order::ColumnMajor,
        false => Order::RowMajor,
    }
}

/// Reads files that follow each other, as they arrive. Numbers in this machine's form are copied once.
///
/// When one of its large arrays is dropped, the memory is kept for the next, since fresh memory
/// would halve the rate. Call [`Incoming::free_spares`] now and then.
#[derive(Debug)]
pub struct Incoming {
    most: u64,
    /// The present file's bytes, and how many of them the next step needs.
    bytes: Vec<u8>,
    needed: usize,
    step: Step,
}

#[derive(Debug)]
enum Step {
    Start,
    Header,
    /// The numbers need converting, which [`read`] does.
    Foreign,
    /// So many of the array's bytes have come.
    Native(Value, usize),
}

impl Incoming {
    /// The bytes that tell a header's length, in any version. Every header is longer.
    const START: usize = 12;

    /// It refuses a file of over `most` bytes before it takes memory for it.
    pub fn new(most: u64) -> Self {
        Self {
            most,
            bytes: Vec::new(),
            needed: Self::START,
            step: Step::Start,
        }
    }

    /// Frees the memory that is kept from earlier arrays.
    pub fn free_spares() {
        crate::data::free_spares();
    }

    /// Whether a file has begun, and not ended.
    pub fn has_begun(&self) -> bool {
        !self.bytes.is_empty()
    }

    /// Takes bytes from the front of `piece`, up to a file's end. There it gives the file's array.
    pub fn push(&mut self, piece: &mut &[u8]) -> Result<Option<Value>> {
        let mut take = |most: usize| piece.split_off(..most.min(piece.len())).unwrap_or_default();
        loop {
            let is_complete = if let Step::Native(value, filled) = &mut self.step {
                let room = &mut value.bytes_mut()[*filled..];
                let taken = take(room.len());
                room[..taken.len()].copy_from_slice(taken);
                *filled += taken.len();
                taken.len() == room.len()
            } else {
                (self.bytes).extend_from_slice(take(self.needed.saturating_sub(self.bytes.len())));
                self.bytes.len() >= self.needed
            };
            if !is_complete {
                return Ok(None);
            }
            let value = match std::mem::replace(&mut self.step, Step::Header) {
                Step::Start => {
                    let length = npy::text_span(&self.bytes).map(|it| it.end);
                    self.needed = length.filter(|&it| it <= npy::LONGEST).unwrap_or(0);
                    continue;
                }
                Step::Header => {
                    self.step = self.after_header()?;
                    continue;
                }
                Step::Foreign => read(&self.bytes)?,
                Step::Native(value, _) => value,
            };
            *self = Self::new(self.most);
            return Ok(Some(value));
        }
    }

    fn after_header(&mut self) -> Result<Step> {
        let refuse = |why| Error::new(ErrorKind::File, why);
        let header = npy::parse(&self.bytes).map_err(refuse)?;
        let (number, shape) = (header.number, &header.shape);
        let size = if header.is_half { 2 } else { number.size() };
        let data = (shape.iter()).try_fold(size, |bytes, &count| bytes.checked_mul(count));
        let why = || format!("its shape {shape:?} needs more bytes than follow it");
        let data = (data.filter(|&it| it as u64 <= self.most)).ok_or_else(|| refuse(why()))?;
        self.needed = header.len + data;
        let is_foreign = header.is_half || header.is_big_endian || number == Number::Bool;
        Ok(match is_foreign || data == 0 {
            true => Step::Foreign,
            false => {
                let buffer = Buffer::spare(number, data / size)?;
                Step::Native(
                    Value::array(number, shape.clone(), order(&header), buffer),
                    0,
                )
            }
        })
    }
}

/// Writes numbers as `numpy.save` would, in the order that they have in memory.
pub fn write(out: &mut impl Write, value: &Value) -> io::Result<()> {
    let is_fortran = value.order() == Order::ColumnMajor;
    let header = (value.number()).and_then(|it| npy::header(it, value.shape(), is_fortran));
    let unknown = || io::Error::other(value.mismatch("numbers of a type that NumPy has"));
    out.write_all(&header.ok_or_else(unknown)?)?;
    out.write_all(value.as_bytes())
}

#[cfg(test)]
mod tests {
    use ndarray::array;

    use super::*;
    use crate::Complex32;

    fn file(descr: &str, data: &[u8]) -> Vec<u8> {
        let text = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': (1L,)}}");
        [
            MAGIC,
            &[2, 0, text.len() as u8, 0, 0, 0],
            text.as_bytes(),
            data,
        ]
        .concat()
    }

    #[test]
    fn foreign_elements_become_this_machines() {
        let one = |descr, data| read(&file(descr, data)).unwrap();
        assert_eq!(one("<f2", &[0, 0x3e]).get::<f32>().unwrap(), 1.5);
        assert_eq!(one(">f2", &[0x3e, 0]).get::<f32>().unwrap(), 1.5);
        assert!(one("|b1", &[7]).get::<bool>().unwrap());
        let parts = [1_f32, 2.0].map(f32::to_be_bytes).concat();
        let complex: Complex32 = one(">c8", &parts).get().unwrap();
        assert_eq!(complex, Complex32::new(1.0, 2.0));
    }

    #[test]
    fn files_that_follow_each_other_are_read_in_pieces_of_any_size() {
        let matrix = Value::of_array(array![[1, 2, 3], [4, 5, 6]], Order::ColumnMajor);
        let (mut first, mut empty) = (Vec::new(), Vec::new());
        write(&mut first, &matrix).unwrap();
        write(&mut empty, &Vec::<f64>::new().into()).unwrap();
        let files = [first, file(">f2", &[0x3e, 0]), empty];
        let (all, expected) = (files.concat(), files.map(|it| read(&it).unwrap()));
        for size in 1..all.len() {
            let (mut incoming, mut values) = (Incoming::new(24), Vec::new());
            for mut piece in all.chunks(size) {
                while !piece.is_empty() {
                    values.extend(incoming.push(&mut piece).unwrap());
                }
            }
            assert!(!incoming.has_begun());
            assert_eq!(format!("{values:?}"), format!("{expected:?}"));
        }
        assert!(Incoming::new(23).push(&mut &all[..]).is_err());
        assert!(Incoming::new(24).push(&mut &all[1..]).is_err());
    }

    #[test]
    fn a_large_array_takes_the_memory_of_a_dropped_one_and_none_of_its_numbers() {
        let receive = |number: f64| {
            let mut file = Vec::new();
            write(&mut file, &vec![number; 100_000].into()).unwrap();
            let value = Incoming::new(1 << 20)
                .push(&mut &file[..])
                .unwrap()
                .unwrap();
            assert!(
                value
                    .as_slice::<f64>()
                    .unwrap()
                    .iter()
                    .all(|it| *it == number)
            );
            value
        };
        let place = receive(1.0).as_bytes().as_ptr();
        // The allocator would give this the first array's memory, had that been freed.
        let other = vec![0.5; 100_000];
        let (second, third) = (receive(2.0), receive(3.0));
        assert_eq!(second.as_bytes().as_ptr(), place);
        assert!(![third.as_bytes().as_ptr(), other.as_ptr().cast()].contains(&place));
    }

    #[test]
    fn a_written_matrix_is_read_back_and_a_cut_one_is_refused() {
        for order in [Order::RowMajor, Order::ColumnMajor] {
            let (value, mut file) = (Value::of_array(array![[1, 2, 3], [4, 5, 6]], order), vec![]);
            write(&mut file, &value).unwrap();
            let back = read(&file).unwrap();
            assert_eq!(
                back.as_array::<i32>().unwrap(),
                value.as_array::<i32>().unwrap()
            );
            assert!((0..file.len()).all(|len| read(&file[..len]).is_err()));
        }
    }
}
