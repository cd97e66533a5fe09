//! `broadcast` and `allocate`: what the other ranks get of a call's values.
//!
//! Every rank runs the same steps. Shapes are rank 0's, so no other rank evaluates a size.

use ninf_model::{Distribution, Number, Param, Shape, Type};

use super::Ranks;
use crate::data::{Buffer, Repr, Scalar, Texts};
use crate::worker::native::{from_texts, take_texts};
use crate::{Result, Value};

/// This length marks a NULL string.
const NULL: usize = usize::MAX;

impl Ranks {
    /// Leaves rank 0's value as it is, and makes those of the others. A routine in Rust cannot be
    /// given a NULL array, so with `is_rust` every value is allocated.
    pub(super) fn share(&self, param: &Param, value: &mut Value, is_rust: bool) -> Result<()> {
        let is_sent = param.distribution == Distribution::Broadcast;
        let exists = param.distribution != Distribution::None || param.shape == Shape::Scalar;
        match param.ty {
            _ if !exists && !is_rust => {}
            Type::Number(number) => {
                self.make_room(param, number, value)?;
                if is_sent {
                    self.mpi.broadcast(value.bytes_mut());
                }
            }
            Type::String | Type::File => {
                let mut texts = take_texts(value).unwrap_or_default();
                if is_sent {
                    self.share_texts(&mut texts);
                } else {
                    let count = self.share_sizes(vec![texts.len()])[0];
                    texts.resize(count, None);
                }
                *value = from_texts(param, texts);
            }
            _ => {}
        }
        Ok(())
    }

    fn make_room(&self, param: &Param, number: Number, value: &mut Value) -> Result<()> {
        if param.shape == Shape::Scalar {
            if !self.is_first() {
                value.0 = Repr::Scalar(Scalar::zero(number));
            }
            return Ok(());
        }
        let mut shape = value.shape().to_vec();
        shape.push(value.bytes_mut().len() / number.size());
        let mut shape = self.share_sizes(shape);
        if !self.is_first() {
            let buffer = Buffer::zeroed(number, shape.pop().unwrap_or(0))?;
            *value = Value::array(number, shape, param.order, buffer);
        }
        Ok(())
    }

    fn share_texts(&self, texts: &mut Texts) {
        let length = |text: &Option<Vec<u8>>| text.as_ref().map_or(NULL, Vec::len);
        let lengths = self.share_sizes(texts.iter().map(length).collect());
        let mut bytes: Vec<u8> = texts.iter().flatten().flatten().copied().collect();
        bytes.resize(lengths.iter().filter(|&&len| len != NULL).sum(), 0);
        self.mpi.broadcast(&mut bytes);
        if !self.is_first() {
            let mut rest = &bytes[..];
            let text = |len| rest.split_off(..len).map(<[u8]>::to_vec);
            *texts = lengths.into_iter().map(text).collect();
        }
    }

    fn share_sizes(&self, mut sizes: Vec<usize>) -> Vec<usize> {
        let mut count = sizes.len();
        self.mpi.broadcast(bytemuck::bytes_of_mut(&mut count));
        sizes.resize(count, 0);
        self.mpi.broadcast(bytemuck::cast_slice_mut(&mut sizes));
        sizes
    }
}
