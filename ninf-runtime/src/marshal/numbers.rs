//! A short cut for routines that only take and give single numbers. The bytes are those of any call.

use ninf_model::{Dim, Expr, Method, Mode, Number, Order, Param, Shape, Type};

use super::reader::Reader;
use super::writer::Writer;
use crate::data::{Buffer, Data, ExtendedToken, Repr, Scalar};
use crate::wire::Envelope;
use crate::{Arg, Result, Value};

/// How each parameter is passed, and its type.
pub(crate) struct Numbers(Vec<(Passing, Number)>);

#[derive(Clone, Copy, PartialEq)]
enum Passing {
    In,
    Out,
    /// The IDL's `OUT *x`, which is an array of one.
    OutPointer,
}

impl Passing {
    fn of(param: &Param) -> Option<Self> {
        match (param.mode, &param.shape) {
            _ if param.is_optional => None,
            (Mode::In, Shape::Scalar) => Some(Self::In),
            (Mode::Out, Shape::Scalar) => Some(Self::Out),
            (Mode::Out, Shape::Array(dims)) if dims[..] == [Dim::new(Expr::Const(1))] => {
                Some(Self::OutPointer)
            }
            _ => None,
        }
    }
}

impl Numbers {
    pub fn of(method: &Method) -> Option<Self> {
        let each = method.params.iter().map(|param| match param.ty {
            // Not every byte is a `bool`, so those take the way that checks them.
            Type::Number(number) if number != Number::Bool => Some((Passing::of(param)?, number)),
            _ => None,
        });
        each.collect::<Option<_>>().map(Self)
    }

    /// Makes `head` that of a request, unless an argument is no plain value of its parameter.
    #[inline]
    pub fn write_request(&self, args: &[Arg<'_, '_>], head: &mut Vec<u8>) -> bool {
        let fits =
            |writer: &mut Writer<'_>,
             (&(passing, number), arg): (&(Passing, Number), &Arg<'_, '_>)| {
                match (&arg.data, passing) {
                    (Data::Value(_), Passing::In) => writer.scalar(number, &arg.data).is_ok(),
                    (Data::Value(value), _) => value.is_none() && arg.store.is_none(),
                    _ => false,
                }
            };
        args.len() == self.0.len()
            && rewrite(head, |writer| {
                self.0.iter().zip(args).all(|it| fits(writer, it))
            })
    }

    /// Makes `head` that of the reply, once the routine has run.
    #[inline]
    pub fn write_reply(&self, values: &mut [Value], head: &mut Vec<u8>) -> Result<()> {
        rewrite(head, |writer| {
            (self.0.iter().zip(values)).try_for_each(|(&(passing, number), value)| match passing {
                Passing::In => Ok(()),
                Passing::Out => {
                    (writer.scalar(number, &Data::Value(std::mem::take(value)))).map(drop)
                }
                Passing::OutPointer => writer.array_of_one(number, value),
            })
        })
    }

    /// Reads the parameters of this mode. A routine finds its results at zero.
    #[inline]
    pub fn read(&self, mode: Mode, head: &[u8], values: &mut Vec<Value>) -> Result<()> {
        let mut reader = Reader::new(
            Envelope {
                bulk: 0,
                mark: 0,
                tag: 0,
            },
            head,
        );
        values.clear();
        values.reserve_exact(self.0.len());
        for &(passing, number) in &self.0 {
            values.push(match (passing, mode) {
                (Passing::In, Mode::In) | (Passing::Out, Mode::Out) => {
                    Value(Repr::Scalar(reader.scalar(number)?))
                }
                (Passing::In, _) => Value::default(),
                (Passing::Out, _) => Value(Repr::Scalar(Scalar::zero(number))),
                (Passing::OutPointer, _) => {
                    let mut buffer = Buffer::zeroed(number, 1)?;
                    if mode == Mode::Out {
                        (buffer.bytes_mut()).copy_from_slice(reader.array_of_one(number)?);
                    }
                    Value::array(number, vec![1], Order::RowMajor, buffer)
                }
            });
        }
        reader.finish().map(drop)
    }
}

/// Writes over `head`, whose memory is used again.
#[inline]
fn rewrite<T>(head: &mut Vec<u8>, write: impl FnOnce(&mut Writer<'_>) -> T) -> T {
    let mut writer = Writer::new(0, ExtendedToken::NONE);
    head.clear();
    std::mem::swap(&mut writer.0.head, head);
    let written = write(&mut writer);
    std::mem::swap(&mut writer.0.head, head);
    written
}
