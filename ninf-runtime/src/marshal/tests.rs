//! The marshaller alone: sections over any view, and heads that lie.

use ndarray::{Array2, ArrayD, Axis, IxDyn, Slice, array};
use ninf_model::{Dim, Expr, Mode, Order, Range};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::callee::Activation;
use super::*;
use crate::Arg;
use crate::data::{BufferHolder, ExtendedToken};
use crate::wire::{Envelope, Outgoing, Sink};

/// Marshals one argument, which must outlive the token.
#[allow(unsafe_code)]
fn request<'o>(
    signature: Signature<'_>,
    arg: Arg<'_, 'o>,
) -> (Outgoing, caller::Plan, caller::Stores<'o>, ExtendedToken) {
    let request = caller::request(signature, 0, vec![arg], u64::MAX).unwrap();
    // SAFETY: the tests pass no input, and use the token only before they deliver the results.
    let loan = unsafe { request.loan.extend() };
    let (message, plan, stores) = request.into_parts();
    (message, plan, stores, loan)
}

fn envelope(message: &Outgoing) -> Envelope {
    Envelope {
        bulk: message.bulk(),
        mark: 0,
        tag: 0,
    }
}

/// Carries the bulk in pieces that end in the middle of elements.
fn carry(
    message: &Outgoing,
    sinks: Vec<Sink>,
    to: &mut impl BufferHolder,
    loan: &mut ExtendedToken,
) {
    assert_eq!(message.sources.len(), sinks.len());
    for (source, sink) in message.sources.iter().zip(sinks) {
        let Sink::Memory(region) = sink else {
            panic!("the sink is not in memory")
        };
        for offset in (0..source.len()).step_by(301) {
            let mut piece = vec![0; (source.len() - offset).min(301)];
            source.read(loan, offset, &mut piece).unwrap();
            match to.find_buffer(&region) {
                Some(buffer) => region.scatter(buffer, offset, &piece),
                None => region.scatter(loan, offset, &piece),
            }
        }
    }
}

/// Size, start, end, step; and for the caller's view, a stride.
type Spec = (usize, usize, usize, usize, isize);

fn spec() -> impl Strategy<Value = Spec> {
    (1..14usize)
        .prop_flat_map(|size| (Just(size), 1..=size))
        .prop_flat_map(|(size, end)| {
            (
                Just(size),
                0..=end,
                Just(end),
                1..4usize,
                prop::sample::select(&[1, 1, 2, -1, -3]),
            )
        })
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Config::default() })]

    #[test]
    fn exactly_the_selected_elements_travel_both_ways(
        specs in prop::collection::vec(spec(), 1..4),
        transposed: bool,
        on_loan: bool,
    ) {
        let constant = |value: usize| Expr::Const(value as i64);
        let dim = |&(size, start, end, step, _): &Spec| Dim {

            range: Some(Range { start: constant(start), end: constant(end), step: constant(step) }),
            ..Dim::new(constant(size))
        };
        let param = Param::new("v", Mode::InOut, Type::Number(Number::I32), Shape::Array(specs.iter().map(dim).collect()));
        let mut method = Method::new("m", vec![param]);
        method.shrink = true;
        let signature = Signature::of(&method);
        let selected = |index: &IxDyn| {
            specs.iter().enumerate().all(|(axis, &(_, start, end, step, _))| (start..end).step_by(step).any(|i| i == index[axis]))
        };

        let mut shape: Vec<usize> = specs.iter().map(|spec| spec.0 * spec.4.unsigned_abs()).collect();
        if transposed {
            shape.reverse();
        }
        let count = shape.iter().product::<usize>() as i32;
        let mut whole = ArrayD::from_shape_vec(shape, (1..=count).collect()).unwrap();
        let mut view = if transposed { whole.view_mut().reversed_axes() } else { whole.view_mut() };
        specs.iter().enumerate().for_each(|(axis, spec)| view.slice_axis_inplace(Axis(axis), Slice::new(0, None, spec.4)));
        let before = view.to_owned();

        let (sent, plan, stores, mut loan) = request(signature, Arg::inout::<i32>(&mut view));
        let workspace = &Workspace::default();
        let (mut activation, sinks) = Activation::receive(signature, envelope(&sent), &sent.head, workspace).unwrap();
        carry(&sent, sinks, &mut activation.values, &mut loan);
        let arrived: Vec<i32> = before.indexed_iter().map(|(index, &value)| if selected(&index) { value } else { 0 }).collect();
        prop_assert_eq!(activation.values[0].as_slice::<i32>().unwrap(), arrived);

        activation.values[0].as_mut_slice::<i32>().unwrap().iter_mut().for_each(|value| *value = -*value - 1);
        let reply = activation.reply(signature, workspace).unwrap();
        let (mut results, sinks) = plan.receive(signature, envelope(&reply), &reply.head, on_loan.then_some(&mut loan), &workspace.files).unwrap();
        carry(&reply, sinks, &mut results, &mut loan);
        results.deliver(stores).unwrap();
        for (index, &old) in before.indexed_iter() {
            prop_assert_eq!(view[&index], if selected(&index) { -old - 1 } else { old });
        }
        let changed = whole.iter().filter(|&&value| value < 0).count();
        prop_assert_eq!(changed, before.indexed_iter().filter(|(index, _)| selected(index)).count());
    }

    #[test]
    fn a_damaged_head_is_refused_or_fits_its_signature(damage in prop::collection::vec(any::<(usize, u8)>(), 1..4)) {
        let sized = Shape::Array(vec![Dim::new(Expr::Param(0))]);
        let method = Method::new("m", vec![
            Param::new("n", Mode::In, Type::Number(Number::I64), Shape::Scalar),
            Param::new("x", Mode::In, Type::Number(Number::F64), sized.clone()),
            Param::new("flags", Mode::In, Type::Number(Number::Bool), Shape::Dynamic(None)),
            Param::new("names", Mode::In, Type::String, sized),
        ]);
        let signature = Signature::of(&method);
        let args = vec![Arg::input(2i64), Arg::input(&[1.0, 2.0][..]), Arg::input(vec![true]), Arg::input::<String>(["a", "b"])];
        let mut message = caller::request(signature, 0, args, u64::MAX).unwrap().message;
        let len = message.head.len();
        damage.iter().for_each(|&(at, byte)| message.head[at % len] = byte);

        let workspace = &Workspace::default();
        let received = Activation::receive(signature, envelope(&message), &message.head, workspace);
        if let Ok(values) = received.and_then(|(mut a, _)| a.prepare(signature, workspace).map(|()| a.values)) {
            let n = values[0].as_slice::<i64>().unwrap()[0] as usize;
            prop_assert_eq!(values[1].as_slice::<f64>().unwrap().len(), n);
            prop_assert!(values[2].as_slice::<bool>().is_ok());
            prop_assert_eq!(values[3].as_byte_strings().unwrap().len(), n);
        }
    }
}

/// As for `OUT int x(:, :)`, whose value the worker makes after the routine has run.
#[test]
fn a_result_whose_shape_the_routine_decides_is_column_major() {
    let mut param = Param::new(
        "x",
        Mode::Out,
        Type::Number(Number::I32),
        Shape::Dynamic(Some(2)),
    );
    param.order = Order::ColumnMajor;
    let (method, workspace) = (Method::new("m", vec![param]), &Workspace::default());
    let signature = Signature::of(&method);
    let call = |arg: Arg<'_, '_>| {
        let (sent, plan, stores, mut loan) = request(signature, arg);
        let (mut activation, _) =
            Activation::receive(signature, envelope(&sent), &sent.head, workspace).unwrap();
        let mut made = Value::zeroed(Number::I32, vec![2, 3], Order::ColumnMajor).unwrap();
        made.bytes_mut()
            .copy_from_slice(bytemuck::cast_slice(&[1, 4, 2, 5, 3, 6]));
        activation.values[0] = made;
        let reply = activation.reply(signature, workspace).unwrap();
        let (loan, files) = (Some(&mut loan), &workspace.files);
        let received = plan.receive(signature, envelope(&reply), &reply.head, loan, files);
        received.unwrap().0.deliver(stores).unwrap().remove(0)
    };
    let (expected, mut place) = (array![[1, 2, 3], [4, 5, 6]], Array2::zeros((2, 3)));
    let returned: Array2<i32> = call(Arg::none()).get().unwrap();
    assert!(returned == expected && returned.t().is_standard_layout());
    assert!(call(Arg::inout::<i32>(&mut place)).is_none());
    assert_eq!(place, expected);
}

/// As for `f(IN long n, OUT double y[size])`.
fn with_result_of(size: Expr) -> Method {
    let n = Param::new("n", Mode::In, Type::Number(Number::I64), Shape::Scalar);
    let shape = Shape::Array(vec![Dim::new(size)]);
    let y = Param::new("y", Mode::Out, Type::Number(Number::F64), shape);
    Method::new("f", vec![n, y])
}

#[test]
fn calls_are_alike_if_their_results_are_small_and_of_one_size() {
    let are_alike = |size, ns: [i64; 2]| {
        let method = with_result_of(size);
        let [a, b] = ns.map(|n| {
            let args = vec![Arg::input(n), Arg::none()];
            (caller::request(Signature::of(&method), 0, args, u64::MAX).unwrap()).plan
        });
        a.is_like(&b)
    };
    assert!(are_alike(Expr::Const(1), [3, 4]));
    assert!(are_alike(Expr::Param(0), [3, 3]));
    assert!(!are_alike(Expr::Param(0), [3, 4]));
    assert!(!are_alike(Expr::Param(0), [1000, 1000]));
}

#[test]
fn the_short_cut_for_numbers_has_the_bytes_of_any_call() {
    let (method, workspace) = (with_result_of(Expr::Const(1)), &Workspace::default());
    let (signature, numbers) = (Signature::of(&method), Numbers::of(&method).unwrap());
    let args = || vec![Arg::input(7i64), Arg::none()];
    let sent = (caller::request(signature, 0, args(), u64::MAX).unwrap()).message;
    let (mut head, mut values) = (Vec::new(), Vec::new());
    assert!(numbers.write_request(&args(), &mut head));
    assert_eq!(head, sent.head);

    let (mut activation, _) =
        Activation::receive(signature, envelope(&sent), &head, workspace).unwrap();
    activation.prepare(signature, workspace).unwrap();
    numbers.read(Mode::In, &head, &mut values).unwrap();
    assert_eq!(format!("{values:?}"), format!("{:?}", activation.values));
    for values in [&mut values, &mut activation.values] {
        values[1].as_mut_slice().unwrap()[0] = 2.5;
    }
    numbers.write_reply(&mut values, &mut head).unwrap();
    assert_eq!(head, activation.reply(signature, workspace).unwrap().head);

    numbers.read(Mode::Out, &head, &mut values).unwrap();
    assert!(values[0].is_none() && values[1].shape() == [1]);
    assert_eq!(values[1].as_slice::<f64>().unwrap(), [2.5]);
    head.pop();
    assert!(numbers.read(Mode::Out, &head, &mut values).is_err());
}
