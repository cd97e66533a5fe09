//! Descriptions read back as written, and impossible ones are refused.

mod strategies;

use ninf_model::{
    Dim, Entry, EntryKind, Expr, Interface, Method, Mode, Number, Param, Range, Shape, Type,
};
use proptest::prelude::*;
use strategies::{config, expressions};

fn interface(more: Vec<Param>) -> Interface {
    let scalar = |name| Param::new(name, Mode::In, Type::Number(Number::I64), Shape::Scalar);
    let params = [vec![scalar("n"), scalar("m")], more].concat();
    Interface::new(vec![Entry::new(
        "m",
        "f",
        EntryKind::Function,
        vec![Method::new(Method::DEFAULT, params)],
    )])
}

fn callback(params: Vec<Param>) -> Param {
    Param::new("tell", Mode::In, Type::Callback(params), Shape::Scalar)
}

fn arrays() -> impl Strategy<Value = Vec<Param>> {
    let range = [expressions(), expressions(), expressions()]
        .prop_map(|[start, end, step]| Range { start, end, step });
    let dim = (expressions(), prop::option::of(range)).prop_map(|(size, range)| Dim {
        range,
        ..Dim::new(size)
    });
    let mode = prop::sample::select(vec![Mode::In, Mode::Out, Mode::InOut, Mode::Work]);
    let ty = prop::sample::select(vec![
        Type::String,
        Type::File,
        Type::Number(Number::U8),
        Type::Number(Number::C64),
    ]);
    let array = (mode, ty, prop::collection::vec(dim, 1..3))
        .prop_map(|(mode, ty, dims)| Param::new("x", mode, ty, Shape::Array(dims)));
    prop::collection::vec(array, 0..3)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, ..config() })]

    #[test]
    fn a_description_reads_back(own in arrays(), inner in arrays(), text in any::<String>()) {
        let mut interface = interface([own, vec![callback(inner)]].concat());
        interface.entries[0].description = text + "\n\"";
        let description = interface.to_description();
        prop_assert!(!description.contains('\n'));
        prop_assert_eq!(Interface::from_description(&description), Ok(interface));
    }

    #[test]
    fn a_description_cut_short_is_refused(own in arrays(), at in any::<prop::sample::Index>()) {
        let description = interface(own).to_description();
        prop_assert!(Interface::from_description(&description[..at.index(description.len())]).is_err());
    }
}

#[test]
fn impossible_descriptions_are_refused() {
    let array = |sizes: Vec<Expr>| {
        let dims = sizes.into_iter().map(Dim::new).collect();
        Param::new("x", Mode::In, Type::String, Shape::Array(dims))
    };
    let cases = [
        (vec![array(vec![])], "impossible shape"),
        (vec![array(vec![Expr::Const(1); 33])], "impossible shape"),
        (vec![array(vec![Expr::Param(2)])], "impossible shape"),
        (
            vec![callback(vec![array(vec![Expr::Param(9)])])],
            "impossible shape",
        ),
        (vec![callback(vec![callback(vec![])])], "nested"),
        (vec![callback(vec![]); 1024], "more than 1024"),
    ];
    for (params, reason) in cases {
        let error = Interface::from_description(&interface(params).to_description()).unwrap_err();
        assert!(error.to_string().contains(reason), "{error}");
    }
    let newer = Interface::from_description(r#"{"version":999,"entries":"a new form"}"#);
    assert!(newer.unwrap_err().to_string().contains("version 999"));
}
