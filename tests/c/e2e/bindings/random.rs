//! Random Fortran signatures: the right IDL gives what a plain program prints, and a wrong one is refused.

use std::fmt::Write;

use fastrand::Rng;
use serde_json::Value;
use support::*;

use super::WITH_FC;

/// Fortran's type and the IDL's.
const TYPES: [(&str, &str); 8] = [
    ("integer(2)", "short"),
    ("integer(4)", "int"),
    ("integer(8)", "long"),
    ("real(4)", "float"),
    ("real(8)", "double"),
    ("complex(4)", "scomplex"),
    ("complex(8)", "dcomplex"),
    ("logical", "bool"),
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Form {
    Address,
    Value,
    Optional,
    Explicit,
    AssumedShape,
    Text,
}

#[derive(Clone, Debug)]
struct Argument {
    ty: usize,
    form: Form,
    shape: Vec<usize>,
    /// In column-major order.
    values: Vec<u8>,
}

#[derive(Clone, Debug)]
struct Routine {
    number: usize,
    is_in_module: bool,
    is_bound: bool,
    is_function: bool,
    args: Vec<Argument>,
}

fn joined<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    Vec::from_iter(items.into_iter().map(|it| it.to_string())).join(", ")
}

impl Argument {
    fn random(rng: &mut Rng, forms: &[Form]) -> Self {
        let form = *rng.choice(forms).unwrap();
        let rank = if matches!(form, Form::Explicit | Form::AssumedShape) {
            rng.usize(1..=3)
        } else {
            0
        };
        let shape: Vec<_> = (0..rank).map(|_| rng.usize(2..=3)).collect();
        Self {
            ty: rng.usize(..TYPES.len()),
            form,
            values: (0..shape.iter().product()).map(|_| rng.u8(..9)).collect(),
            shape,
        }
    }

    fn is_logical(&self) -> bool {
        TYPES[self.ty].1 == "bool"
    }

    fn declaration(&self, name: &str, is_dummy: bool) -> String {
        let (ty, sizes) = (TYPES[self.ty].0, joined(&self.shape));
        match self.form {
            Form::Text => format!("character(len=6) :: {name}"),
            Form::AssumedShape if is_dummy => {
                format!("{ty} :: {name}({})", joined(self.shape.iter().map(|_| ":")))
            }
            Form::Explicit | Form::AssumedShape => format!("{ty} :: {name}({sizes})"),
            Form::Value if is_dummy => format!("{ty}, value :: {name}"),
            Form::Optional if is_dummy => format!("{ty}, optional :: {name}"),
            _ => format!("{ty} :: {name}"),
        }
    }

    /// Each element's indices, counted from 1, in column-major order.
    fn elements(&self, name: &str) -> impl Iterator<Item = String> {
        (0..self.values.len()).map(move |mut at| {
            let index = |size: &usize| (at % size + 1, at /= size).0;
            match joined(self.shape.iter().map(index)) {
                none if none.is_empty() => name.to_owned(),
                indices => format!("{name}({indices})"),
            }
        })
    }

    fn constant(&self, value: u8, truths: [&str; 2]) -> String {
        match self.form {
            Form::Text => format!(
                "\"{}\"",
                "xyz".repeat(2).split_at(usize::from(value % 6) + 1).0
            ),
            _ if self.is_logical() => truths[usize::from(value % 2)].to_owned(),
            _ => value.to_string(),
        }
    }

    /// Nested lists, in which the first index is the outermost.
    fn json(&self, shape: &[usize], first: usize, stride: usize) -> String {
        let Some((&size, rest)) = shape.split_first() else {
            return self.constant(self.values[first], ["false", "true"]);
        };
        format!(
            "[{}]",
            joined((0..size).map(|at| self.json(rest, first + at * stride, stride * size)))
        )
    }

    fn idl(&self, name: &str) -> String {
        match &self.shape[..] {
            _ if self.form == Form::Text => format!("IN string {name}"),
            [] => format!("IN {} {name}", TYPES[self.ty].1),
            shape => format!("IN {} {name}({})", TYPES[self.ty].1, joined(shape)),
        }
    }
}

impl Routine {
    fn random(rng: &mut Rng, number: usize) -> Self {
        let is_in_module = rng.bool();
        let is_bound = is_in_module && rng.u8(..3) == 0;
        use Form::*;
        let forms: &[Form] = match (is_in_module, is_bound) {
            (false, _) => &[Address, Explicit, Text],
            (true, true) => &[Address, Value, Explicit],
            (true, false) => &[Address, Value, Optional, Explicit, AssumedShape, Text],
        };
        Self {
            number,
            is_in_module,
            is_bound,
            is_function: rng.bool(),
            args: (0..rng.usize(1..=5))
                .map(|_| Argument::random(rng, forms))
                .collect(),
        }
    }

    fn named(&self) -> impl Iterator<Item = (String, &Argument)> {
        self.args
            .iter()
            .enumerate()
            .map(|(at, arg)| (format!("a{at}"), arg))
    }

    /// It gives a sum in which each element has a weight of its own.
    fn source(&self) -> String {
        let (number, names) = (self.number, joined(self.named().map(|it| it.0)));
        let bound = if self.is_bound { " bind(c)" } else { "" };
        let (kind, mut text) = match self.is_function {
            true => (
                "function",
                format!("function f{number}({names}) result(r){bound}\n"),
            ),
            false => (
                "subroutine",
                format!("subroutine f{number}({names}, r){bound}\n"),
            ),
        };
        self.named()
            .for_each(|(name, arg)| text += &(arg.declaration(&name, true) + "\n"));
        text += "real(8) :: r\nr = 0\n";
        let elements = self
            .named()
            .flat_map(|(name, arg)| Vec::from_iter(arg.elements(&name).map(|it| (it, arg))));
        for ((element, arg), weight) in elements.zip(1..) {
            let value = match arg.form {
                Form::Text => format!("len_trim({element})"),
                _ if arg.is_logical() => format!("merge(1, 0, {element})"),
                _ => format!("real({element}, 8)"),
            };
            writeln!(text, "r = r + {weight}**2 * {value}").unwrap();
        }
        text += &format!("end {kind}\n");
        if self.is_in_module {
            format!("module m{number}\ncontains\n{text}end module\n")
        } else {
            text
        }
    }

    /// The part of a plain program that prints its answer.
    fn use_in_program(&self) -> String {
        let (number, names) = (self.number, joined(self.named().map(|it| it.0)));
        let mut text = match (self.is_in_module, self.is_function) {
            (true, _) => format!("block\nuse m{number}\n"),
            (false, true) => format!("block\nreal(8), external :: f{number}\n"),
            (false, false) => "block\n".to_owned(),
        };
        self.named()
            .for_each(|(name, arg)| text += &(arg.declaration(&name, false) + "\n"));
        for (name, arg) in self.named() {
            for (element, &value) in arg.elements(&name).zip(&arg.values) {
                writeln!(
                    text,
                    "{element} = {}",
                    arg.constant(value, [".false.", ".true."])
                )
                .unwrap();
            }
        }
        text += &match self.is_function {
            true => format!("r = f{number}({names})"),
            false => format!("call f{number}({names}, r)"),
        };
        text + "\nprint *, r\nend block\n"
    }

    fn idl(&self) -> String {
        let (number, names) = (self.number, joined(self.named().map(|it| it.0)));
        let params = joined(self.named().map(|(name, arg)| arg.idl(&name)));
        let call = match self.is_function {
            true => format!("r = f{number}({names})"),
            false => format!("f{number}({names}, r)"),
        };
        format!(
            "Define f{number}({params}, OUT double *r) Required \"a.o\" Calls \"Fortran\" {call};\n"
        )
    }

    fn call(&self) -> String {
        let values = self
            .named()
            .map(|(name, arg)| format!(" {name}='{}'", arg.json(&arg.shape, 0, 1)));
        format!(
            "ninf call ./m f{}{}",
            self.number,
            String::from_iter(values)
        )
    }

    /// The routine as a user might misdescribe it.
    fn mistaken(&self, rng: &mut Rng) -> Self {
        let mut wrong = self.clone();
        let arg = &mut wrong.args[rng.usize(..self.args.len())];
        match rng.u8(..5) {
            0 => wrong.args.push(Argument::random(rng, &[Form::Address])),
            1 => wrong.is_function ^= true,
            _ if arg.form == Form::Text => arg.form = Form::Address,
            2 if arg.shape.is_empty() => (arg.shape, arg.values) = (vec![2], vec![1, 2]),
            2 => arg.shape.clear(),
            3 if arg.form == Form::Explicit => arg.shape[0] -= 1,
            // An `int` is a right way to pass a default logical.
            _ => {
                arg.ty = (arg.ty
                    + if arg.is_logical() {
                        rng.usize(3..TYPES.len())
                    } else {
                        rng.usize(1..TYPES.len())
                    })
                    % TYPES.len()
            }
        }
        wrong
    }
}

#[test]
#[ignore = "needs a Fortran compiler"]
fn right_pairs_give_a_plain_program_s_values_and_wrong_pairs_are_refused() {
    let mut rng = Rng::with_seed(14);
    let routines: Vec<_> = (0..40)
        .map(|number| Routine::random(&mut rng, number))
        .collect();
    let project = Project::new();
    let program = String::from_iter(routines.iter().map(Routine::use_in_program));
    project.write(
        "a.f90",
        String::from_iter(routines.iter().map(Routine::source)),
    );
    project.write("plain/main.f90", format!("real(8) :: r\n{program}end\n"));
    project.write(
        "m.idl",
        "Module m;\n".to_owned() + &String::from_iter(routines.iter().map(Routine::idl)),
    );
    let printed = project.run(&format!(
        "{WITH_FC} cd plain; $FC -w -o main ../a.f90 main.f90; ./main"
    ));
    let expected: Vec<f64> = printed
        .split_whitespace()
        .map(|it| it.parse().unwrap())
        .collect();
    assert_eq!(expected.len(), routines.len());

    project.run(&format!("{WITH_FC} ninf build m.idl"));
    for (routine, expected) in routines.iter().zip(expected) {
        let result: Value = project.json(&routine.call());
        assert_eq!(
            result["r"],
            expected,
            "{}{}",
            routine.source(),
            routine.idl()
        );
    }
    for routine in &routines {
        let wrong = routine.mistaken(&mut rng);
        project
            .write("a.f90", routine.source())
            .write("m.idl", "Module m;\n".to_owned() + &wrong.idl());
        project.refuses(
            &format!("{WITH_FC} ninf build m.idl; {}", wrong.call()),
            &[&format!("`f{}` in a.f90", routine.number)],
        );
    }
}
