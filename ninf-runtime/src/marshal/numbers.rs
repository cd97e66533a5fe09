//! A short cut for routines that only take and give single numbers. The bytes are those of any call.

use ninf_model::{Method, Mode, Number, Shape, Type};

use super::reader::Reader;
use super::writer::Writer;
use crate::data::{Data, ExtendedToken, Repr, Scalar};
use crate::wire::Envelope;
use crate::{Arg, Result, Value};

/// The mode and the type of each parameter.
pub(crate) struct Numbers(Vec<(Mode, Number)>);

impl Numbers {
    pub fn of(method: &Method) -> Option<Self> {
        let each = method
            .params
            .iter()
            .map(|param| match (&param.ty, param.mode) {
                // Not every byte is a `bool`, so those take the way that checks them.
                (Type::Number(number), Mode::In | Mode::Out) if *number != Number::Bool => {
                    (param.shape == Shape::Scalar && !param.is_optional)
                        .then_some((param.mode, *number))
                }
                _ => None,
            });
        each.collect::<Option<_>>().map(Self)
    }

    /// Makes `head` that of a request, unless an argument is no plain value of its parameter.
    #[inline]
    pub fn write_request(&self, args: &[Arg<'_, '_>], head: &mut Vec<u8>) -> bool {
        let fits = |writer: &mut Writer<'_>,
                    (&(mode, number), arg): (&(Mode, Number), &Arg<'_, '_>)| {
            match (&arg.data, mode) {
                (Data::Value(_), Mode::In) => writer.scalar(number, &arg.data).is_ok(),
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
        let mut results = self.0.iter().zip(values).filter(|it| it.0.0 == Mode::Out);
        rewrite(head, |writer| {
            results.try_for_each(|(it, value)| {
                writer
                    .scalar(it.1, &Data::Value(std::mem::take(value)))
                    .map(drop)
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
        for &(own, number) in &self.0 {
            values.push(Value(match own {
                _ if own == mode => Repr::Scalar(reader.scalar(number)?),
                Mode::Out => Repr::Scalar(Scalar::zero(number)),
                _ => Repr::Empty,
            }));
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
