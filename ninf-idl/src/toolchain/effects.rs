//! Finds out from an entry's objects whether one of its calls could affect the next.
//!
//! The answer errs on one side only: whatever is not known to be harmless counts as an effect.

use std::collections::HashMap;
use std::{fs, io};

use object::{
    Object as _, ObjectSection, ObjectSymbol, RelocationTarget, SectionIndex, SectionKind,
    SymbolKind,
};

use super::link::Linked;
use super::objects::{Id, Object, Origin};
use crate::emit_c::{Effects, Unit};

/// The functions of `math.h` and `complex.h`, each also with `f` or `l` after it.
const MATHEMATICS: &str = "acos acosh asin asinh atan atan2 atanh cabs cacos cacosh carg casin \
    casinh catan catanh cbrt ccos ccosh ceil cexp cimag clog conj copysign cos cosh cpow creal csin \
    csinh csqrt ctan ctanh erf erfc exp exp10 exp2 expm1 fabs fdim floor fma fmax fmin fmod frexp \
    hypot ilogb j0 j1 jn ldexp lgamma llrint llround log log10 log1p log2 logb lrint lround modf \
    nan nearbyint nextafter pow remainder remquo rint round scalbn sin sincos sinh sqrt tan tanh \
    tgamma trunc y0 y1 yn";

/// Other names that keep nothing from one call for the next, and open no file.
const HARMLESS: &str = "_GLOBAL_OFFSET_TABLE_ __ctype_b_loc __ctype_tolower_loc \
    __ctype_toupper_loc __errno_location __gxx_personality_v0 __stack_chk_fail __stack_chk_guard \
    _Unwind_Resume _ZSt9terminatev abs aligned_alloc atof atoi atol bcmp bsearch calloc clock \
    clock_gettime fflush free gethostname getpid gettimeofday grpc_is_canceled_np labs malloc \
    memchr memcmp memcpy memmove memset nanosleep posix_memalign qsort realloc sleep snprintf \
    sprintf stderr stdout stpcpy strcat strchr strcmp strcpy strcspn strdup strlen strncat strncmp \
    strncpy strndup strnlen strrchr strspn strstr strtod strtol strtoul time tolower toupper usleep \
    vsnprintf";

/// These are harmless too, but their output would show that a call has run twice.
const PRINTING: &str = "fprintf fputc fputs fwrite printf putc putchar puts";

/// The same for the starts of names: C++'s `new` and `delete`, and Fortran's intrinsics
/// on arrays and strings.
const HARMLESS_STARTS: &str = "_Zda _Zdl _Zna _Znw \
    _gfortran_adjust _gfortran_associated _gfortran_compare_string _gfortran_concat_string \
    _gfortran_cshift _gfortran_eoshift _gfortran_flush_ _gfortran_internal_ _gfortran_matmul_ \
    _gfortran_max _gfortran_min _gfortran_os_error _gfortran_pack _gfortran_pow_ _gfortran_reshape \
    _gfortran_runtime_error _gfortran_select_string _gfortran_size _gfortran_spread \
    _gfortran_string_ _gfortran_unpack ninf_glue_";

/// The compiler's arithmetic. A Fortran module may have such a name too, as `__multigrid_MOD_` has.
const ARITHMETIC_STARTS: [&str; 4] = ["__aarch64_", "__div", "__mul", "__powi"];

const SEEDING: &str = "srand srandom initstate setstate srand48 seed48 lcong48 _gfortran_srand \
    _gfortran_random_seed_i4 _gfortran_random_seed_i8 _FortranARandomSeedPut _FortranARandomSeed";

/// The effects of each entry that has a unit, by its name.
pub(super) fn of_entries<'p>(
    objects: &[Object],
    units: &[Unit<'p>],
    linked: &[Linked],
) -> io::Result<HashMap<&'p str, Effects>> {
    let mut examined: HashMap<Id, Examined> = HashMap::new();
    let mut all = HashMap::new();
    for (unit, linked) in units.iter().zip(linked) {
        let mut effects = Effects::default();
        let mut uses = Vec::new();
        for id in &linked.objects {
            if !examined.contains_key(id) {
                examined.insert(*id, examine(&objects[*id])?);
            }
            let object = &examined[id];
            effects.variable = effects.variable.or_else(|| object.variable.clone());
            effects.has_thread_locals |= object.has_thread_locals;
            uses.extend(object.uses.iter().cloned());
        }
        effects.seeds = uses.iter().any(|name| is_among(SEEDING, name));
        effects.prints = uses.iter().any(|it| is_among(PRINTING, unfortified(it)));
        let is_defined = |name: &str| linked.objects.iter().any(|&id| objects[id].defines(name));
        let mut unknown = uses.into_iter().filter(|name| !is_harmless(name));
        effects.unknown = unknown.find(|name| !is_defined(name));
        let entries = unit.routines.iter().map(|routine| &*routine.entry.name);
        all.extend(entries.map(|name| (name, effects.clone())));
    }
    Ok(all)
}

#[derive(Default)]
struct Examined {
    variable: Option<String>,
    has_thread_locals: bool,
    /// The names that its code and data refer to, and that it does not define.
    uses: Vec<String>,
}

fn examine(object: &Object) -> io::Result<Examined> {
    let bytes = fs::read(&object.path)?;
    let file = object::File::parse(&*bytes).map_err(io::Error::other)?;
    let name_of = |symbol: &object::Symbol| {
        String::from_utf8_lossy(symbol.name_bytes().unwrap_or_default()).into_owned()
    };
    let mut by_section: HashMap<Option<SectionIndex>, Vec<object::Symbol>> = HashMap::new();
    for symbol in file.symbols().filter(|it| it.size() > 0) {
        let section = symbol.section_index();
        by_section.entry(section).or_default().push(symbol);
    }
    let mut examined = Examined::default();
    let commons = file.symbols().filter(|it| it.is_common());
    examined.variable = commons.map(|it| name_of(&it)).find(|it| is_variable(it));
    for section in file.sections().filter(|it| it.size() > 0) {
        let (name, symbols) = (
            section.name().unwrap_or_default(),
            (by_section.get(&Some(section.index()))).map_or(&[][..], Vec::as_slice),
        );
        let is_per_thread = matches!(
            section.kind(),
            SectionKind::Tls | SectionKind::UninitializedTls
        );
        let is_writable = is_per_thread
            || matches!(
                section.kind(),
                SectionKind::Data | SectionKind::UninitializedData
            );
        examined.has_thread_locals |= is_per_thread;
        if is_writable && !name.starts_with(".data.rel.ro") && examined.variable.is_none() {
            examined.variable = match symbols {
                [] => Some(format!("{name} of {}", object.name)),
                _ => symbols.iter().map(name_of).find(|it| is_variable(it)),
            };
        }
        // The glue's own functions end the process only where the routine has failed already.
        let is_glue = |it: &&object::Symbol| {
            matches!(object.origin, Origin::Glue(_))
                && it.kind() == SymbolKind::Text
                && (["ninf_glue_callback_failed", "ninf_glue_mpi_"].iter())
                    .any(|name| name_of(it).contains(name))
        };
        let glue = Vec::from_iter(symbols.iter().filter(is_glue));
        for (offset, relocation) in section.relocations() {
            if let RelocationTarget::Symbol(index) = relocation.target()
                && let Ok(target) = file.symbol_by_index(index)
                && target.is_undefined()
                && !name.starts_with(".debug")
                && !(glue.iter())
                    .any(|it| (it.address()..it.address() + it.size()).contains(&offset))
            {
                examined.uses.push(name_of(&target));
            }
        }
    }
    examined.uses.sort();
    examined.uses.dedup();
    Ok(examined)
}

/// Whether a symbol in writable memory is the user's, and no table of a compiler, of MPI or of ours.
fn is_variable(name: &str) -> bool {
    let tables = ["ninf_glue_", "___vtab_", "___def_init_", "DW.ref."];
    let is_mpi = name.starts_with("mpi_fortran_") || name.starts_with("mpipriv");
    !is_mpi && !tables.iter().any(|part| name.contains(part))
}

/// With _FORTIFY_SOURCE, `memcpy` becomes `__memcpy_chk`.
fn unfortified(name: &str) -> &str {
    let inner = (name.strip_prefix("__")).and_then(|rest| rest.strip_suffix("_chk"));
    inner.unwrap_or(name)
}

fn is_harmless(name: &str) -> bool {
    let name = unfortified(name);
    is_among(HARMLESS, name)
        || is_among(PRINTING, name)
        || is_among(MATHEMATICS, name)
        || (name.strip_suffix(['f', 'l'])).is_some_and(|name| is_among(MATHEMATICS, name))
        || (HARMLESS_STARTS.split_whitespace()).any(|start| name.starts_with(start))
        || (ARITHMETIC_STARTS.iter().any(|it| name.starts_with(it)) && !name.contains("_MOD_"))
        || is_message_passing(name)
}

/// MPI's messages leave nothing behind, unlike its files, its attributes and its abort.
fn is_message_passing(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    (name.starts_with("mpi_") || name.starts_with("ompi_"))
        && !(["file", "abort", "attr", "spawn", "set_"].iter()).any(|part| name.contains(part))
}

fn is_among(list: &str, name: &str) -> bool {
    list.split_whitespace().any(|it| it == name)
}
