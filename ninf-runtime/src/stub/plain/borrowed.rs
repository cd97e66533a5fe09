//! Parameters that only borrow an array, which may then be mapped from the worker's store.

use ndarray::{Array, ArrayRef, ArrayView, Dimension};
use ninf_model::{Mode, Shape, Type};

use super::argument::kind;
use super::param::HasRank;
use super::{Data, Encoding, Param};
use crate::data::{Repr, dimension};
use crate::{Element, Result, Value};

const CHECKED: &str = "it was checked as it was received";

pub enum BorrowedArray<H> {
    Owned(H),
    Mapped(Value),
}

impl<H: HasRank<RANK>, const RANK: usize> HasRank<RANK> for BorrowedArray<H> {}

impl<H: Data> BorrowedArray<H> {
    fn new(value: Value, can_lend: impl FnOnce(&Value) -> bool) -> Result<Self> {
        match &value.0 {
            Repr::Array { buffer, .. } if buffer.is_mapped() && can_lend(&value) => {
                Ok(Self::Mapped(value))
            }
            _ => H::One::decode(value).map(Self::Owned),
        }
    }

    fn recycle(self) -> Value {
        let Self::Owned(held) = self else {
            return Value::default();
        };
        let mut value = H::One::recycle(held);
        if let Repr::Array { buffer, .. } = &mut value.0 {
            buffer.mark_reusable();
        }
        value
    }
}

impl<T: Data> BorrowedArray<Vec<T>> {
    fn slice(&self) -> &[T] {
        match self {
            Self::Owned(vec) => vec,
            Self::Mapped(value) => T::as_slice(value).expect(CHECKED),
        }
    }
}

impl<T: Element, D: Dimension> BorrowedArray<Array<T, D>> {
    fn view(&self) -> ArrayView<'_, T, D> {
        match self {
            Self::Owned(array) => array.view(),
            Self::Mapped(value) => view(value).expect(CHECKED),
        }
    }
}

fn view<T: Element, D: Dimension>(value: &Value) -> Option<ArrayView<'_, T, D>> {
    ArrayView::from_shape(dimension::<D>(value.shape()).ok()?, value.as_slice().ok()?).ok()
}

macro_rules! borrowed {
    ($(
        [$($generics:tt)*] $ty:ty, from $held:ty, as $kind:ty, if $can_lend:expr,
        $stage:ident => $staged:ty, |$s:ident| $lend:expr => $lent:ty;
    )*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Param for $ty where $held: Data {
            const MODE: Mode = Mode::In;
            const RANK: Option<usize> = <<$held as Data>::One as Encoding<$held>>::RANK;
            type Kind = $kind;
            type Held = BorrowedArray<$held>;
            type Staged<'h> = $staged;
            type Lent<'s, 'h: 's> = $lent;

            fn describe() -> (Type, Shape) {
                <<$held as Data>::One as Encoding<$held>>::describe()
            }

            fn receive(value: Value) -> Result<Self::Held> {
                BorrowedArray::new(value, $can_lend)
            }

            fn stage(held: &mut Self::Held) -> Self::Staged<'_> {
                held.$stage()
            }

            fn lend<'s, 'h: 's>($s: &'s mut Self::Staged<'h>) -> Self::Lent<'s, 'h> {
                $lend
            }

            fn give_back(held: Self::Held) -> Result<Value> {
                Ok(held.recycle())
            }
        }
    )*};
}

borrowed! {
    [T: Data] &'static [T], from Vec<T>, as <<Vec<T> as Data>::One as Encoding<Vec<T>>>::SliceKind,
        if |it| T::as_slice(it).is_some(),
        slice => &'h [T], |staged| staged => &'s [T];
    [T: Element, D: Dimension] ArrayView<'static, T, D>, from Array<T, D>, as kind::Read<T>,
        if |it| view::<T, D>(it).is_some(),
        view => ArrayView<'h, T, D>, |staged| staged.view() => ArrayView<'s, T, D>;
    [T: Element, D: Dimension] &'static ArrayView<'static, T, D>, from Array<T, D>, as kind::Read<T>,
        if |it| view::<T, D>(it).is_some(),
        view => ArrayView<'h, T, D>, |staged| staged => &'s ArrayView<'h, T, D>;
    [T: Element, D: Dimension] &'static ArrayRef<T, D>, from Array<T, D>, as kind::Read<T>,
        if |it| view::<T, D>(it).is_some(),
        view => ArrayView<'h, T, D>, |staged| staged => &'s ArrayRef<T, D>;
}
