//! Chooses the constructor that a Rust object's method needs.

use ninf_runtime::model::{Entry, Method, Role};

use super::arguments::Pair;

/// For a method of a Rust object: the constructor to call first, and its share of the arguments.
/// Those are written `CONSTRUCTOR.NAME`, or just `NAME` if the method has no such parameter.
pub fn constructor<'e, 'w>(
    entry: &'e Entry,
    method: &Method,
    pairs: &mut Vec<Pair<'w>>,
) -> Result<Option<(&'e Method, Vec<Pair<'w>>)>, String> {
    let all = || {
        entry
            .methods
            .iter()
            .filter(|method| method.role == Role::Constructor)
    };
    if method.role == Role::Constructor || all().next().is_none() {
        return Ok(None);
    }
    let own = |constructor: &Method, pair: &Pair<'w>| {
        pair.name.strip_prefix(&constructor.name)?.strip_prefix('.')
    };
    let chosen = (all().find(|one| pairs.iter().any(|pair| own(one, pair).is_some())))
        .or_else(|| all().find(|one| one.name == "new" || all().count() == 1))
        .ok_or_else(|| {
            let names: Vec<_> = all().map(|one| &*one.name).collect();
            format!(
                "choose a constructor with `CONSTRUCTOR.NAME=VALUE`; `{}` has {}",
                entry.name,
                names.join(", ")
            )
        })?;
    let has = |method: &Method, name| method.params.iter().any(|param| param.name == name);
    let mut taken = Vec::new();
    pairs.retain(|pair| {
        let plain = (has(chosen, pair.name) && !has(method, pair.name)).then_some(pair.name);
        let name = own(chosen, pair).or(plain);
        taken.extend(name.map(|name| Pair { name, ..*pair }));
        name.is_none()
    });
    Ok(Some((chosen, taken)))
}

#[cfg(test)]
mod tests {
    use ninf_runtime::model::{EntryKind, Mode, Param, Shape, Type};

    use super::*;

    fn method(name: &str, role: Role, params: &[&str]) -> Method {
        let param = |name: &&str| Param::new(name, Mode::In, Type::String, Shape::Scalar);
        let mut method = Method::new(name, params.iter().map(param).collect());
        method.role = role;
        method
    }

    #[test]
    fn a_constructor_takes_its_share_of_the_arguments() {
        let methods = vec![
            method("load", Role::Constructor, &["file"]),
            method("new", Role::Constructor, &["a", "b"]),
            method("run", Role::Plain, &["b"]),
        ];
        let entry = Entry::new("m", "Solver", EntryKind::Class, methods);
        let share = |words: &[&'static str]| {
            let mut pairs =
                Vec::from_iter(words.iter().map(|w| Pair::split((*w).as_ref()).unwrap()));
            let (chosen, taken) = constructor(&entry, &entry.methods[2], &mut pairs)
                .unwrap()
                .unwrap();
            let show = |pairs: &[Pair]| {
                Vec::from_iter(
                    pairs
                        .iter()
                        .map(|p| format!("{}={}", p.name, p.text.display())),
                )
                .join(" ")
            };
            format!("{}({}) run({})", chosen.name, show(&taken), show(&pairs))
        };
        assert_eq!(share(&["a=1", "b=2", "new.b=3"]), "new(a=1 b=3) run(b=2)");
        assert_eq!(share(&["load.file=f", "b=2"]), "load(file=f) run(b=2)");
    }
}
