//! Paths, optional borrows, slices of structs, `ControlFlow`, generics, and nested serde values.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use ninf_runtime::ndarray::{Array, Array2, ArrayView2, ArrayViewMut2, Dimension, array};
use ninf_runtime::{Data, Handle, Result, Value, ninf_remote};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use serde::{Deserialize, Serialize};
use support::*;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Data)]
struct Particle {
    mass: f64,
}

#[ninf_remote]
fn join(folder: &Path, name: PathBuf, ending: Option<&str>) -> PathBuf {
    folder.join(name).with_extension(ending.unwrap_or("none"))
}

#[test]
fn paths_travel_as_names() -> Result<()> {
    let handle = handle();
    let joined = join::remote(&handle, "/a", PathBuf::from("b"), Some("é")).call()?;
    assert_eq!(joined, Path::new("/a/b.é"));
    assert_eq!(
        join::remote(&handle, &joined, &joined, None).call()?,
        Path::new("/a/b.none")
    );
    Ok(())
}

#[ninf_remote]
fn weigh(
    weights: Option<&[f64]>,
    matrix: Option<ArrayView2<f64>>,
    particle: Option<&Particle>,
    scale: Option<&f64>,
) -> (Option<usize>, Option<f64>, Option<f64>, Option<f64>) {
    let corner = matrix.map(|it| it[[0, 1]]);
    (
        weights.map(<[f64]>::len),
        corner,
        particle.map(|it| it.mass),
        scale.copied(),
    )
}

#[ninf_remote]
fn bump(x: Option<&mut [f64]>, a: Option<ArrayViewMut2<f64>>, count: Option<&mut u32>) {
    x.into_iter()
        .flatten()
        .chain(a.into_iter().flatten())
        .for_each(|it| *it += 1.0);
    count.into_iter().for_each(|it| *it += 1);
}

#[ninf_remote]
fn offer(mut look: impl FnMut(Option<&[f64]>) -> usize) -> [usize; 2] {
    [look(None), look(Some(&[1.0; 3]))]
}

#[test]
fn none_and_an_empty_array_stay_apart() -> Result<()> {
    let site = site();
    let (handle, pool) = (site.handle()?, site.pool(1)?);
    let (a, big) = (array![[1.0, 2.0], [3.0, 4.0]], vec![0.0; 1 << 20]);
    for target in [&handle, &pool] {
        assert_eq!(
            weigh::remote(target, None, None, None, None).call()?,
            (None, None, None, None)
        );
        let given = weigh::remote(
            target,
            Some(&[]),
            Some(a.t()),
            Some(&Particle { mass: 2.0 }),
            Some(&0.0),
        );
        assert_eq!(given.call()?, (Some(0), Some(3.0), Some(2.0), Some(0.0)));
        assert_eq!(
            weigh::remote(target, Some(&big), None, None, None)
                .call()?
                .0,
            Some(1 << 20)
        );

        let (mut x, mut b, mut count) = (vec![1.0; 2], a.clone(), 5);
        bump::remote(target, Some(&mut x), None, Some(&mut count)).call()?;
        bump::remote(target, None, Some(b.view_mut()), None)
            .submit()?
            .wait()?;
        assert_eq!((x, b, count), (vec![2.0; 2], &a + 1.0, 6));
        assert_eq!(
            offer::remote(target, |it| it.map_or(9, <[f64]>::len)).call()?,
            [9, 3]
        );
    }
    Ok(())
}

#[ninf_remote]
fn double(particles: &mut [Particle], names: &mut [String]) -> Vec<Particle> {
    particles.iter_mut().for_each(|it| it.mass *= 2.0);
    names.reverse();
    particles.to_vec()
}

#[ninf_remote]
fn heaviest(particles: &[Particle]) -> Particle {
    particles
        .iter()
        .max_by(|a, b| a.mass.total_cmp(&b.mass))
        .unwrap()
        .clone()
}

#[ninf_remote]
fn pair(mass: f64) -> Vec<Particle> {
    vec![Particle { mass }; 2]
}

#[test]
fn slices_of_structs_go_both_ways_and_can_be_fetched() -> Result<()> {
    let handle = handle();
    let mut particles = [1.0, 3.0, 2.0].map(|mass| Particle { mass });
    let mut names = vec!["a".to_owned(), "b".to_owned()];
    let doubled = double::remote(&handle, &mut particles[..2], &mut names).call()?;
    assert_eq!(
        (&doubled[..], particles[1].mass, &*names[0]),
        (&particles[..2], 6.0, "b")
    );
    assert_eq!(
        heaviest::remote(&handle, &particles)
            .defer()?
            .fetch::<Particle>()?
            .mass,
        6.0
    );
    assert_eq!(
        pair::remote(&handle, 1.5)
            .defer()?
            .fetch::<Vec<Particle>>()?,
        pair(1.5)
    );
    Ok(())
}

#[ninf_remote]
fn count<F>(limit: u32, mut visit: F) -> ControlFlow<String, u32>
where
    F: FnMut(u32) -> ControlFlow<String>,
{
    (0..limit).try_for_each(&mut visit)?;
    ControlFlow::Continue(limit)
}

#[test]
fn a_callback_can_break() -> Result<()> {
    let handle = handle();
    let visit = |at| {
        if at < 3 {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(format!("at {at}"))
        }
    };
    assert_eq!(
        count::remote(&handle, 2, visit).call()?,
        ControlFlow::Continue(2)
    );
    assert_eq!(
        count::remote(&handle, 9, visit).call()?,
        ControlFlow::Break("at 3".to_owned())
    );
    Ok(())
}

#[ninf_remote(T = [f32, f64], U = [u8, Vec<u8>])]
fn total<T: Copy + std::iter::Sum, U>(x: &[T], tag: U, mut map: impl FnMut(T) -> T) -> (T, U) {
    (x.iter().map(|&it| map(it)).sum(), tag)
}

#[test]
fn a_generic_function_has_an_entry_for_each_listed_type() -> Result<()> {
    let handle = handle();
    // The sum shows the precision that it was made in.
    let single = total::<f32, u8>::remote(&handle, [1.0, 1e-9], 1, |x| x).call()?;
    let double = total::<f64, Vec<u8>>::remote(&handle, [1.0, 1e-9], vec![2], |x| x).call()?;
    assert_eq!((single, double), ((1.0, 1), (1.0 + 1e-9, vec![2])));
    assert!(
        handle
            .interface()?
            .entry("plain::types/total_f64_Vec_u8")
            .is_some()
    );
    Ok(())
}

#[ninf_remote]
fn corner(a: ArrayView2<f64>) -> f64 {
    a[[0, 0]]
}

#[test]
fn a_caller_that_is_generic_over_the_rank_compiles() {
    fn call<D: Dimension>(handle: &Handle, a: &Array<f64, D>) -> Result<f64> {
        corner::remote(handle, a).call()
    }
    assert_eq!(call(&handle(), &Array2::eye(2)).unwrap(), 1.0);
}

#[test]
fn a_value_shows_its_numbers() {
    assert_eq!(
        format!("{:?}", Value::from(vec![1.5, 2.5])),
        "Value(double [1.5, 2.5])"
    );
    assert_eq!(format!("{:?}", Value::from(7_i32)), "Value(int 7)");
    assert!(format!("{:?}", Value::from(vec![0_u8; 1 << 20])).len() < 200);
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Unit;

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Newtype(Option<Option<Unit>>);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind")]
enum Tagged {
    Flag { set: Option<Option<bool>> },
    Empty { unit: () },
}

/// It has every shape of serde's data model.
#[derive(Clone, Debug, Serialize, Deserialize, Data)]
enum Tree {
    Leaf,
    Numbers(i8, u64, i64, i128, u128, f32, f64),
    Text { text: String, letter: char },
    Units(Option<()>, Option<Newtype>, Option<Option<Option<u8>>>),
    Tagged(Tagged),
    Maybe(Option<Option<Box<Tree>>>),
    List(Vec<Option<Tree>>),
    Map(BTreeMap<Option<Option<u8>>, Tree>),
}

#[ninf_remote]
fn echo(tree: Tree, nested: Option<Option<()>>) -> (Tree, String, Option<Option<()>>) {
    let seen = format!("{tree:?}");
    (tree, seen, nested)
}

fn trees() -> impl Strategy<Value = Tree> {
    use proptest::collection::{btree_map, vec};
    use proptest::num::{f32, f64};
    use proptest::option::of;
    let numbers = (any::<(i8, u64, i64, i128, u128)>(), f32::ANY, f64::ANY);
    let leaf = prop_oneof![
        Just(Tree::Leaf),
        Just(Tree::Tagged(Tagged::Empty { unit: () })),
        numbers.prop_map(|((a, b, c, d, e), f, g)| Tree::Numbers(a, b, c, d, e, f, g)),
        any::<(String, char)>().prop_map(|(text, letter)| Tree::Text { text, letter }),
        (
            any::<Option<()>>(),
            of(of(of(Just(Unit))).prop_map(Newtype)),
            any::<Option<Option<Option<u8>>>>()
        )
            .prop_map(|(a, b, c)| Tree::Units(a, b, c)),
        any::<Option<Option<bool>>>().prop_map(|set| Tree::Tagged(Tagged::Flag { set })),
    ];
    leaf.prop_recursive(4, 30, 5, |inner| {
        prop_oneof![
            of(of(inner.clone().prop_map(Box::new))).prop_map(Tree::Maybe),
            vec(of(inner.clone()), 0..5).prop_map(Tree::List),
            btree_map(any::<Option<Option<u8>>>(), inner, 0..5).prop_map(Tree::Map),
        ]
    })
}

#[test]
fn nested_values_arrive_as_they_were_sent() {
    let handle = handle();
    let config = Config {
        cases: 1000,
        failure_persistence: None,
        ..Config::default()
    };
    let mut runner =
        TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::default()));
    let round_trip = |(tree, nested): (Tree, _)| {
        let (back, seen, again) = echo::remote(&handle, &tree, nested).call().unwrap();
        // `Debug` tells `-0.0` from `0.0`, and finds one NaN equal to another.
        let sent = format!("{tree:?}");
        prop_assert_eq!((&seen, &format!("{back:?}"), again), (&sent, &sent, nested));
        Ok(())
    };
    runner
        .run(&(trees(), any::<Option<Option<()>>>()), round_trip)
        .unwrap();
}
