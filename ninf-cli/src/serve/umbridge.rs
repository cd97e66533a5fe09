//! UM-Bridge 1.0, in which a model takes vectors and gives vectors.
//!
//! Each function of real numbers is a model. Its IN and INOUT parameters are the inputs, but for
//! those that `config` fixes, and its OUT and INOUT parameters the outputs. A matrix goes row by row.

use hyper::StatusCode;
use ninf_runtime::dynamic::{self, Arguments, takes_value};
use ninf_runtime::model::{Method, Number, Param, Shape, Type};
use ninf_runtime::{Routine, Value};
use serde_json::{Map, Value as Json, json};

use super::Server;
use super::arguments::{bind, declared_shape};
use super::body::Body;
use super::calls::Callee;
use super::catalog::{Catalog, Runner};
use super::limits::JSON_ELEMENTS;
use super::results::reserve;
use crate::http::reply::{Failure, JSON, Reply};
use crate::values::json;

pub const ENDPOINTS: [&str; 7] = [
    "ModelInfo",
    "InputSizes",
    "OutputSizes",
    "Evaluate",
    "Gradient",
    "ApplyJacobian",
    "ApplyHessian",
];
/// After a parameter's name, this is the key of `config` that has its length.
const LENGTH: &str = ".length";

fn is_model(method: &Method) -> bool {
    method.params.iter().all(|param| {
        let is_real =
            matches!(param.ty, Type::Number(it) if !matches!(it, Number::C32 | Number::C64));
        let has_one_shape = !matches!(param.shape, Shape::Dynamic(None | Some(2..)));
        is_real && has_one_shape && !param.is_optional
    })
}

pub fn info(catalog: &Catalog) -> Reply {
    let models = catalog
        .entries
        .iter()
        .filter(|it| matches!(&it.runner, Runner::Function(it) if is_model(it.routine.method())));
    let names = Vec::from_iter(models.map(|it| &it.name));
    Reply::json(
        StatusCode::OK,
        &json!({"protocolVersion": 1.0, "models": names}),
    )
}

pub async fn answer(
    server: &Server,
    endpoint: &str,
    body: Result<Body, Failure>,
) -> Result<Reply, Failure> {
    let answered = async { try_answer(server, endpoint, &body?).await };
    answered.await.map_err(|it| match (&*it.kind, it.status) {
        ("Argument", _) => Failure::new(StatusCode::BAD_REQUEST, "InvalidInput", it.message),
        ("NotFound", _) => Failure::new(StatusCode::BAD_REQUEST, "ModelNotFound", it.message),
        // The protocol has this status for all that goes wrong in a model.
        (kind, StatusCode::UNPROCESSABLE_ENTITY) => {
            Failure::new(StatusCode::INTERNAL_SERVER_ERROR, kind, it.message)
        }
        _ => it,
    })
}

async fn try_answer(server: &Server, endpoint: &str, body: &Body) -> Result<Reply, Failure> {
    let name = body.json["name"].as_str();
    let name = name.ok_or_else(|| Failure::argument("give the model's `name`"))?;
    let function = server.catalog.function(name)?;
    if !is_model(function.routine.method()) {
        let why = format_args!("`{name}` has a parameter that is no real number or array of them");
        return Err(Failure::not_found(why));
    }
    let model = || Model::new(&function.routine, &body.json["config"]);
    let json = match endpoint {
        "ModelInfo" => json!({"support": {
            "Evaluate": true, "Gradient": false, "ApplyJacobian": false, "ApplyHessian": false,
        }}),
        "InputSizes" => json!({"inputSizes": model().and_then(|it| it.sizes(it.inputs()))?}),
        "OutputSizes" => json!({"outputSizes": model().and_then(|it| it.sizes(it.outputs()))?}),
        "Evaluate" => {
            let model = model()?;
            let bound = bind(
                model.routine,
                &model.arguments(&body.json["input"])?,
                &mut [],
            )?;
            if bound.size.elements > JSON_ELEMENTS {
                let why = format_args!("the outputs have over {JSON_ELEMENTS} elements");
                return Err(Failure::too_large(why));
            }
            let _share = reserve(bound.size)?;
            let started = Callee::Function(function).start(server, bound.args)?;
            return model.reply(started.wait().await?);
        }
        _ => {
            let why = "Ninf knows no derivatives; serve a routine that computes them";
            return Err(Failure::new(
                StatusCode::BAD_REQUEST,
                "UnsupportedFeature",
                why,
            ));
        }
    };
    Ok(Reply::json(StatusCode::OK, &json))
}

/// A function with one `config`.
struct Model<'a> {
    routine: &'a Routine,
    fixed: Map<String, Json>,
    config: &'a Json,
    scalars: Vec<Option<i64>>,
}

impl<'a> Model<'a> {
    fn new(routine: &'a Routine, config: &'a Json) -> Result<Self, Failure> {
        let mut fixed = match config {
            Json::Object(all) => all.clone(),
            // R writes an empty object as a list.
            _ if config.is_null() || *config == json!([]) => Map::new(),
            _ => return Err(Failure::argument("`config` must be an object")),
        };
        fixed.retain(|name, _| !name.ends_with(LENGTH));
        let (method, mut arguments) = (routine.method(), Arguments::new(routine));
        for (name, json) in &fixed {
            let at = dynamic::position(routine, name)?;
            let blame = |why| Failure::argument(why).within(format_args!("`{name}`"));
            arguments.put(
                at,
                json::read(&method.params[at], json).map_err(blame)?.value,
            );
        }
        let (scalars, mut missing) = (arguments.scalars(), None);
        for param in &method.params {
            if let Shape::Array(dims) = &param.shape {
                let note =
                    &mut |at: usize| missing = missing.or(scalars[at].is_none().then_some(at));
                dims.iter()
                    .flat_map(|it| it.exprs())
                    .for_each(|it| it.for_each_param(note));
            }
        }
        match missing.map(|at| &method.params[at].name) {
            Some(name) => Err(Failure::argument(format_args!(
                "`{name}` is a size, so give it in `config`, as in {{\"{name}\": 3}}"
            ))),
            None => Ok(Self {
                routine,
                fixed,
                config,
                scalars,
            }),
        }
    }

    fn inputs(&self) -> impl Iterator<Item = &Param> {
        let all = self.routine.method().params.iter();
        all.filter(|it| takes_value(it) && !self.fixed.contains_key(&it.name))
    }

    fn outputs(&self) -> impl Iterator<Item = &Param> {
        (self.routine.method().params.iter()).filter(|it| it.mode.is_returned())
    }

    /// A parameter's shape, unless only a call tells it and `config` does not.
    fn shape(&self, param: &Param) -> Result<Option<Vec<usize>>, Failure> {
        let declared = declared_shape(self.routine.method(), param, &self.scalars)?;
        let given = self.config[format!("{}{LENGTH}", param.name)].as_u64();
        Ok((declared.filter(|_| !param.has_length())).or(given.map(|it| vec![it as usize])))
    }

    fn sizes<'p>(&self, params: impl Iterator<Item = &'p Param>) -> Result<Vec<usize>, Failure> {
        let size = |param: &Param| {
            let name = &param.name;
            let why =
                format!("`{name}` has no declared size, so give `{name}{LENGTH}` in `config`");
            let shape = self.shape(param)?.ok_or_else(|| Failure::argument(why))?;
            Ok(shape.iter().product())
        };
        params.map(size).collect()
    }

    /// The object of arguments that a plain call would have.
    fn arguments(&self, input: &Json) -> Result<Json, Failure> {
        let vectors = input
            .as_array()
            .filter(|it| it.len() == self.inputs().count());
        let vectors = vectors.ok_or_else(|| {
            let names = Vec::from_iter(self.inputs().map(|it| &*it.name)).join(", ");
            Failure::argument(format_args!(
                "`input` must have one vector for each of: {names}"
            ))
        })?;
        let mut all = self.fixed.clone();
        for param in &self.routine.method().params {
            // A flat list in `config` goes row by row too, whatever order the routine has.
            if let (Some(json), Some(shape)) = (all.get_mut(&param.name), self.shape(param)?)
                && let Some(flat) = json.as_array().filter(|it| !it.iter().any(Json::is_array))
                && flat.len() == shape.iter().product::<usize>()
            {
                *json = nest(flat, &shape);
            }
        }
        for (param, vector) in self.inputs().zip(vectors) {
            let blame = |why| Failure::argument(why).within(format_args!("`{}`", param.name));
            let flat = vector
                .as_array()
                .filter(|it| !it.iter().any(Json::is_array));
            let flat = flat.ok_or_else(|| blame("expected a list of numbers".to_owned()))?;
            let shape = self.shape(param)?.unwrap_or(vec![flat.len()]);
            let (expected, actual) = (shape.iter().product::<usize>(), flat.len());
            if expected != actual {
                return Err(blame(format!(
                    "expected {expected} numbers, but got {actual}"
                )));
            }
            all.insert(param.name.clone(), nest(flat, &shape));
        }
        Ok(all.into())
    }

    fn reply(&self, values: Vec<Value>) -> Result<Reply, Failure> {
        let all = self.routine.method().params.iter().zip(values);
        let vector = |(param, value): (&Param, Value)| {
            let invalid = |why: String| {
                let why = format_args!("`{}`: {why}", param.name);
                Failure::new(StatusCode::INTERNAL_SERVER_ERROR, "InvalidOutput", why)
            };
            let value = value
                .convert(Number::F64)
                .map_err(|it| invalid(it.to_string()))?;
            let array = value.as_array::<f64>()?;
            match self.shape(param)?.map(|it| it.iter().product::<usize>()) {
                Some(expected) if expected != array.len() => Err(invalid(format!(
                    "`config` says {expected} numbers, but the routine gave {}",
                    array.len()
                ))),
                _ => Ok(format!(
                    "[{}]",
                    Vec::from_iter(array.iter().map(spell)).join(",")
                )),
            }
        };
        let vectors = all.filter(|it| it.0.mode.is_returned()).map(vector);
        let vectors = vectors.collect::<Result<Vec<_>, _>>()?.join(",");
        Ok(Reply::new(JSON, format!("{{\"output\":[{vectors}]}}\n")))
    }
}

/// Lists of rows. An empty array stays one empty list.
fn nest(flat: &[Json], shape: &[usize]) -> Json {
    match (shape, flat) {
        ([], [one]) => one.clone(),
        ([rows, rest @ ..], [_, ..]) => {
            (flat.chunks(flat.len() / rows).map(|it| nest(it, rest))).collect()
        }
        _ => json!([]),
    }
}

/// UM-Bridge's own server writes what is not finite without quotes, as Python does.
fn spell(number: &f64) -> String {
    match *number {
        f64::INFINITY => "Infinity".to_owned(),
        f64::NEG_INFINITY => "-Infinity".to_owned(),
        _ => format!("{number:?}"),
    }
}
