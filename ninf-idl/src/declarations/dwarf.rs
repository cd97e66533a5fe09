//! Reads the functions of an object file from its DWARF debug information.

use std::collections::{BTreeMap, HashMap};

use gimli::{AttributeValue, DwAte, DwTag, Dwarf, EndianSlice, LittleEndian};
use object::{Object, ObjectSection, ObjectSymbol, RelocationKind, RelocationTarget};

use super::c::{CType, Function};

/// Types nest no deeper than this unless they contain themselves.
const MAX_DEPTH: usize = 24;

/// What we need of one debugging information entry. Numbers are offsets of other entries.
#[derive(Default)]
struct Die {
    tag: Option<DwTag>,
    name: String,
    symbol: Option<String>,
    ty: Option<usize>,
    /// The declaration that this entry completes.
    specification: Option<usize>,
    bytes: u8,
    /// The constant length of a dimension of a C array.
    count: Option<i64>,
    encoding: Option<DwAte>,
    is_external: bool,
    is_declaration: bool,
    is_prototyped: bool,
    has_descriptor: bool,
    is_allocatable: bool,
    parent: Option<usize>,
    children: Vec<usize>,
}

struct Dies {
    all: BTreeMap<usize, Die>,
    /// Only C has functions without prototypes.
    is_c: bool,
}

/// The functions with linkage that the object defines or declares.
pub(crate) fn functions(object: &[u8]) -> Result<Vec<Function>, String> {
    let file = object::File::parse(object).map_err(|error| error.to_string())?;
    let sections: HashMap<_, _> = (file.sections())
        .filter(|section| section.name().is_ok_and(|it| it.starts_with(".debug_")))
        .filter_map(|section| Some((section.name().ok()?, relocated(&file, &section)?)))
        .collect();
    let dies = read(&sections).map_err(|error| error.to_string())?;
    let functions = (dies.all.values())
        .filter(|die| die.tag == Some(gimli::DW_TAG_subprogram))
        .filter_map(|die| dies.function(die));
    Ok(functions.collect())
}

/// An object that is not linked yet has its offsets into other sections as relocations.
fn relocated(file: &object::File, section: &object::Section) -> Option<Vec<u8>> {
    let mut bytes = section.data().ok()?.to_vec();
    for (offset, relocation) in section.relocations() {
        if let (RelocationKind::Absolute, RelocationTarget::Symbol(index)) =
            (relocation.kind(), relocation.target())
        {
            let address = file.symbol_by_index(index).ok()?.address();
            let value = address.wrapping_add_signed(relocation.addend());
            let size = usize::from(relocation.size() / 8);
            let place = bytes.get_mut(offset as usize..)?.get_mut(..size)?;
            place.copy_from_slice(&value.to_le_bytes()[..size]);
        }
    }
    Some(bytes)
}

fn read(sections: &HashMap<&str, Vec<u8>>) -> gimli::Result<Dies> {
    let dwarf = Dwarf::load(|id| {
        let bytes = sections.get(id.name()).map_or(&[][..], Vec::as_slice);
        gimli::Result::Ok(EndianSlice::new(bytes, LittleEndian))
    })?;
    let mut dies = Dies {
        all: BTreeMap::new(),
        is_c: false,
    };
    let mut headers = dwarf.units();
    while let Some(header) = headers.next()? {
        let start = header.offset().0;
        let unit = dwarf.unit(header)?;
        let (mut cursor, mut ancestors) = (unit.entries(), Vec::new());
        while let Some(entry) = cursor.next_dfs()? {
            ancestors.truncate(entry.depth() as usize);
            let mut die = Die {
                tag: Some(entry.tag()),
                parent: ancestors.last().copied(),
                ..Die::default()
            };
            for attribute in entry.attrs() {
                let text = || {
                    let text = dwarf.attr_string(&unit, attribute.value());
                    text.map(|text| text.to_string_lossy().into_owned())
                };
                let other = || match attribute.value() {
                    AttributeValue::UnitRef(offset) => Some(start + offset.0),
                    AttributeValue::DebugInfoRef(offset) => Some(offset.0),
                    _ => None,
                };
                match (attribute.name(), attribute.value()) {
                    (gimli::DW_AT_name, _) => die.name = text()?,
                    (gimli::DW_AT_linkage_name | gimli::DW_AT_MIPS_linkage_name, _) => {
                        die.symbol = Some(text()?);
                    }
                    (gimli::DW_AT_type, _) => die.ty = other(),
                    (gimli::DW_AT_specification, _) => die.specification = other(),
                    (gimli::DW_AT_byte_size, _) => die.bytes = attribute.u8_value().unwrap_or(0),
                    (name @ (gimli::DW_AT_count | gimli::DW_AT_upper_bound), _) => {
                        let value = attribute.udata_value().map(|it| it as i64);
                        die.count =
                            value.map(|it| it.wrapping_add((name != gimli::DW_AT_count).into()));
                    }
                    (_, AttributeValue::Encoding(encoding)) => die.encoding = Some(encoding),
                    (gimli::DW_AT_external, _) => die.is_external = true,
                    (gimli::DW_AT_declaration, _) => die.is_declaration = true,
                    (gimli::DW_AT_prototyped, _) => (die.is_prototyped, dies.is_c) = (true, true),
                    (gimli::DW_AT_data_location, _) => die.has_descriptor = true,
                    (gimli::DW_AT_allocated | gimli::DW_AT_associated, _) => {
                        die.is_allocatable = true;
                    }
                    (_, AttributeValue::Language(language)) => {
                        dies.is_c = [gimli::DW_LANG_C89, gimli::DW_LANG_C99, gimli::DW_LANG_C11]
                            .contains(&language);
                    }
                    _ => {}
                }
            }
            let offset = start + entry.offset().0;
            if let Some(parent) = die.parent.and_then(|parent| dies.all.get_mut(&parent)) {
                parent.children.push(offset);
            }
            ancestors.push(offset);
            dies.all.insert(offset, die);
        }
    }
    Ok(dies)
}

impl Dies {
    fn get(&self, offset: Option<usize>) -> Option<&Die> {
        self.all.get(&offset?)
    }

    fn children<'d>(&'d self, die: &'d Die, tag: DwTag) -> impl Iterator<Item = &'d Die> {
        let children = die.children.iter().filter_map(|at| self.all.get(at));
        children.filter(move |child| child.tag == Some(tag))
    }

    fn function(&self, die: &Die) -> Option<Function> {
        let declared = self.get(die.specification).unwrap_or(die);
        if declared.name.is_empty() || !declared.is_external {
            return None;
        }
        let ancestors = std::iter::successors(self.get(declared.parent), |it| self.get(it.parent));
        let mut scope: Vec<_> = ancestors
            .take_while(|it| it.parent.is_some() && it.tag != Some(gimli::DW_TAG_subprogram))
            .filter(|it| !it.name.is_empty())
            .map(|it| it.name.clone())
            .collect();
        scope.reverse();
        Some(Function {
            name: declared.name.clone(),
            scope,
            symbol: (die.symbol.as_ref().or(declared.symbol.as_ref()))
                .unwrap_or(&declared.name)
                .clone(),
            result: self.ty(die.ty.or(declared.ty), 0),
            is_declaration: die.is_declaration,
            ..self.signature(die, 0)
        })
    }

    fn signature(&self, die: &Die, depth: usize) -> Function {
        let params = self.children(die, gimli::DW_TAG_formal_parameter);
        let mut unspecified = self.children(die, gimli::DW_TAG_unspecified_parameters);
        Function {
            params: params
                .map(|param| (param.name.clone(), self.ty(param.ty, depth)))
                .collect(),
            read_only: (self.children(die, gimli::DW_TAG_formal_parameter))
                .filter(|param| self.leads_to_const(param))
                .map(|param| param.name.clone())
                .collect(),
            result: self.ty(die.ty, depth),
            is_variadic: unspecified.next().is_some(),
            is_old_style: self.is_c && !die.is_prototyped,
            ..Function::default()
        }
    }

    fn leads_to_const(&self, param: &Die) -> bool {
        let types = std::iter::successors(self.get(param.ty), |it| self.get(it.ty));
        let indirect = [gimli::DW_TAG_pointer_type, gimli::DW_TAG_reference_type];
        let tags = types.take(MAX_DEPTH).filter_map(|it| it.tag);
        let target = tags.skip_while(|tag| !indirect.contains(tag)).skip(1);
        let mut target = target.take_while(|tag| !indirect.contains(tag));
        target.any(|tag| tag == gimli::DW_TAG_const_type)
    }

    fn ty(&self, offset: Option<usize>, depth: usize) -> CType {
        let Some(die) = self.get(offset) else {
            return CType::Void;
        };
        let other = || CType::Other(format!("struct {}", die.name).trim_end().to_owned());
        let inner = || self.ty(die.ty, depth + 1);
        match die.tag.unwrap_or(gimli::DW_TAG_null) {
            _ if depth > MAX_DEPTH => other(),
            gimli::DW_TAG_base_type => base_type(die),
            gimli::DW_TAG_enumeration_type => CType::Signed(die.bytes),
            gimli::DW_TAG_string_type => CType::Text,
            gimli::DW_TAG_typedef
            | gimli::DW_TAG_const_type
            | gimli::DW_TAG_volatile_type
            | gimli::DW_TAG_restrict_type
            | gimli::DW_TAG_atomic_type => inner(),
            gimli::DW_TAG_pointer_type => inner().pointer(),
            gimli::DW_TAG_reference_type => CType::Reference(inner().into()),
            gimli::DW_TAG_subroutine_type => CType::Function(self.signature(die, depth + 1).into()),
            gimli::DW_TAG_array_type if die.is_allocatable => {
                CType::Other("an allocatable or pointer array".to_owned())
            }
            gimli::DW_TAG_array_type if die.has_descriptor => {
                let rank = self.children(die, gimli::DW_TAG_subrange_type).count();
                CType::Descriptor(inner().into(), rank)
            }
            gimli::DW_TAG_array_type => {
                let mut ranges = self.children(die, gimli::DW_TAG_subrange_type);
                let count = ranges.try_fold(1, |all: i64, it| all.checked_mul(it.count?));
                let element = inner();
                let count = count.filter(|_| element.number().is_some());
                CType::Array(element.into(), count)
            }
            gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type => {
                self.uniform_struct(die, depth).unwrap_or_else(other)
            }
            _ => other(),
        }
    }

    /// A struct whose fields are all numbers of one type lies in memory as an array of them does.
    fn uniform_struct(&self, die: &Die, depth: usize) -> Option<CType> {
        let fields: Vec<_> = (self.children(die, gimli::DW_TAG_member))
            .filter(|field| !field.is_declaration)
            .collect();
        // Following pointers from here could visit every type of the program.
        let is_indirect = |field: &&Die| {
            std::iter::successors(self.get(field.ty), |it| self.get(it.ty))
                .take(MAX_DEPTH)
                .any(|it| {
                    [gimli::DW_TAG_pointer_type, gimli::DW_TAG_reference_type]
                        .map(Some)
                        .contains(&it.tag)
                })
        };
        if fields.iter().any(is_indirect) {
            return None;
        }
        let types: Vec<_> = fields.iter().map(|it| self.ty(it.ty, depth + 1)).collect();
        match &types[..] {
            [CType::Complex(bytes)] => Some(CType::Complex(*bytes)),
            [CType::Real(a), CType::Real(b)] if a == b => Some(CType::Pair(*a)),
            [first, rest @ ..] if rest.iter().all(|it| it == first) => {
                Some(CType::Array(first.clone().into(), None))
            }
            _ => None,
        }
    }
}

fn base_type(die: &Die) -> CType {
    match die.encoding.unwrap_or(gimli::DW_ATE_address) {
        // Plain `char` is unsigned on some processors, and is the IDL's `char` on all.
        _ if die.name == "char" => CType::Signed(1),
        _ if die.name.starts_with("character") => CType::Text,
        gimli::DW_ATE_signed | gimli::DW_ATE_signed_char => CType::Signed(die.bytes),
        gimli::DW_ATE_unsigned | gimli::DW_ATE_unsigned_char => CType::Unsigned(die.bytes),
        gimli::DW_ATE_boolean => CType::Bool(die.bytes),
        gimli::DW_ATE_float => CType::Real(die.bytes),
        gimli::DW_ATE_complex_float => CType::Complex(die.bytes / 2),
        _ => CType::Other(die.name.clone()),
    }
}
