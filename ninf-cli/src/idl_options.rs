//! The options of every command that reads IDL.

use std::path::PathBuf;

use ninf_idl::{Build, Dialect};

#[derive(clap::Args)]
pub struct PreprocessorOptions {
    /// Also search this folder for headers
    #[arg(short = 'I', value_name = "DIR")]
    includes: Vec<PathBuf>,
    /// Define a macro; the value defaults to 1
    #[arg(short = 'D', value_name = "NAME[=VALUE]")]
    defines: Vec<String>,
}

#[derive(clap::Args)]
pub struct IdlOptions {
    #[command(flatten)]
    preprocessor: PreprocessorOptions,
    /// Which system's IDL it is
    #[arg(long, value_enum, ignore_case = true, default_value = "ninf-g")]
    dialect: DialectName,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum DialectName {
    NinfG,
    Omnirpc,
}

impl IdlOptions {
    pub fn to_build(&self) -> Build {
        let mut build = self.preprocessor.to_build();
        build.dialect(match self.dialect {
            DialectName::NinfG => Dialect::NinfG,
            DialectName::Omnirpc => Dialect::OmniRpc,
        });
        build
    }
}

impl PreprocessorOptions {
    pub fn to_build(&self) -> Build {
        let mut build = Build::new();
        for folder in &self.includes {
            build.include(folder);
        }
        for define in &self.defines {
            let (name, value) = define.split_once('=').unwrap_or((define, "1"));
            build.define(name, value);
        }
        build
    }
}
