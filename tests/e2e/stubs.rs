//! Every module that this program serves, and so links.

use crate::routines;

ninf_runtime::include_idl!("awkward_names");
ninf_runtime::include_idl!("callbacks");
ninf_runtime::include_idl!("calls_c");
ninf_runtime::include_idl!("cancel");
ninf_runtime::include_idl!("class_state");
ninf_runtime::include_idl!("every_kind");
ninf_runtime::include_idl!("expressions");
ninf_runtime::include_idl!("extra_types");
ninf_runtime::include_idl!("files");
ninf_runtime::include_idl!("fortran");
ninf_runtime::include_idl!("fortran_upper");
ninf_runtime::include_idl!("module_state");
ninf_runtime::include_idl!("preprocessor");
ninf_runtime::include_idl!("scalars");
ninf_runtime::include_idl!("sections");
ninf_runtime::include_idl!("spellings");
ninf_runtime::include_idl!("strings");

ninf_runtime::include_idl!("east");
ninf_runtime::include_idl!("in_cpp");
ninf_runtime::include_idl!("in_fortran");
ninf_runtime::include_idl!("in_rust");
ninf_runtime::include_idl!("kit");
ninf_runtime::include_idl!("lab");
ninf_runtime::include_idl!("lapack");
ninf_runtime::include_idl!("minpack");
ninf_runtime::include_idl!("shrink");
ninf_runtime::include_idl!("types");
ninf_runtime::include_idl!("west");
